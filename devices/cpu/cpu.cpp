#include "devices/cpu/cpu.hpp"

#include "devices/cpu/cgroup.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace troupe::detail {
namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20;
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
constexpr std::size_t paging_page_bytes = std::size_t{64} << 10;

/// Each frame that has been moved counts towards `vm.max_map_count`, so they are not small.
constexpr std::size_t largest_frame_bytes = std::size_t{16} << 20;

constexpr std::size_t segment_alignment = 4096;
constexpr int address_space_only = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

status checked(bool succeeded, const char* call) {
  if (succeeded)
    return {};
  const int code = errno;
  return code == ENOMEM ? status{status::out_of_memory, code, call, "ENOMEM"}
                        : status{status::failed, code, call, "errno"};
}

/// Addresses that begin where a huge page can. Null if there are none.
std::byte* reserve_for_huge_pages(std::size_t bytes) {
  std::size_t space = bytes + huge_page_bytes;
  void* const start = mmap(nullptr, space, PROT_NONE, address_space_only, -1, 0);
  if (start == MAP_FAILED)
    return nullptr;
  void* aligned = start;
  auto* begin = static_cast<std::byte*>(std::align(huge_page_bytes, bytes, aligned, space));
  if (begin != start)
    munmap(start, static_cast<std::size_t>(begin - static_cast<std::byte*>(start)));
  munmap(begin + bytes, space - bytes);
  return begin;
}

/// Work runs on the stream actor's thread, so there is no native stream and no event.
class cpu_driver final : public driver, capability::virtual_memory {
public:
  cpu_driver() {
    traits_.paging_page_bytes = paging_page_bytes;
    traits_.largest_frame_bytes = largest_frame_bytes;
  }

  capability::virtual_memory* virtual_memory() noexcept override { return this; }
  [[nodiscard]] const driver_traits& traits() const noexcept override { return traits_; }

  status activate() override { return {}; }

  status allocate(memory_kind, std::size_t bytes, void*& address) override {
    address = std::aligned_alloc(segment_alignment, bytes);
    return checked(address != nullptr, "aligned_alloc");
  }

  status free(memory_kind, void* address) override {
    std::free(address);
    return {};
  }

  status reserve(std::size_t bytes, void*& address) override {
    address = mmap(nullptr, bytes, PROT_NONE, address_space_only, -1, 0);
    return checked(address != MAP_FAILED, "mmap");
  }

  status unreserve(void* address, std::size_t bytes) override {
    return checked(munmap(address, bytes) == 0, "munmap");
  }

  status map(void* address, std::size_t bytes, std::uint64_t& calls) override {
    ++calls;
    return checked(mprotect(address, bytes, PROT_READ | PROT_WRITE) == 0, "mprotect");
  }

  status unmap(void* address, std::size_t bytes) override {
    // The addresses stay open. To close them would split the mapping at each hole, and a process
    // may have only `vm.max_map_count` mappings.
    if (madvise(address, bytes, MADV_DONTNEED) == 0)
      return {};
    // Locked pages go only with their mapping.
    void* fresh = mmap(address, bytes, PROT_NONE, address_space_only | MAP_FIXED, -1, 0);
    return checked(fresh != MAP_FAILED, "mmap");
  }

  // Small pages stay open, so that neighbours share one mapping of the kernel's.
  status reserve_for_paging(std::size_t bytes, bool is_sparse, void*& address) override {
    const bool is_huge = !is_sparse && bytes >= huge_page_bytes;
    address = is_huge ? reserve_for_huge_pages(bytes)
                      : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, address_space_only, -1, 0);
    if (address == nullptr || address == MAP_FAILED)
      return checked(false, "mmap");
    madvise(address, bytes, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return {};
  }

  // A frame is the address that its pages were moved to. To move them on is far quicker than to
  // have the kernel clear new ones.
  status map_frame(void* address, std::size_t bytes, native_frame& frame,
                   std::uint64_t& calls) override {
    if (frame == no_frame)
      return map(address, bytes, calls);
    ++calls;
    const status moved = checked(mremap(std::bit_cast<void*>(frame), bytes, bytes,
                                        MREMAP_MAYMOVE | MREMAP_FIXED, address) != MAP_FAILED,
                                 "mremap");
    frame = moved ? no_frame : frame;
    return moved;
  }

  // The old addresses must stay taken, which Linux can do from 5.7 on.
  status detach_frame(void* address, std::size_t bytes, native_frame& frame) override {
    std::byte* parked = bytes >= huge_page_bytes ? reserve_for_huge_pages(bytes) : nullptr;
    if (parked == nullptr)
      return unmap(address, bytes);
    if (mremap(address, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, parked) ==
        MAP_FAILED) {
      munmap(parked, bytes);
      return unmap(address, bytes);
    }
    frame = std::bit_cast<native_frame>(parked);
    return {};
  }

  status release_frame(native_frame frame, std::size_t bytes) override {
    return unreserve(std::bit_cast<void*>(frame), bytes);
  }

  status create_stream(int, native_stream& stream) override {
    stream = nullptr;
    return {};
  }

  status destroy_stream(native_stream) override { return {}; }

  status copy(native_stream, void* to, const void* from, std::size_t bytes, direction) override {
    std::memcpy(to, from, bytes);
    return {};
  }

  status fill(native_stream, void* to, int byte, std::size_t bytes, side) override {
    std::memset(to, byte, bytes);
    return {};
  }

private:
  driver_traits traits_{
      {.name = "CPU", .memory_bytes = host_memory_bytes()}, page_bytes, /*unmaps_pages=*/true};
};

class cpu_backend final : public backend {
public:
  [[nodiscard]] int device_count() const noexcept override { return 1; }
  std::unique_ptr<driver> open(int) override { return std::make_unique<cpu_driver>(); }
};

} // namespace

std::unique_ptr<backend> load_cpu(const config&) {
  return std::make_unique<cpu_backend>();
}

std::size_t host_memory_bytes() {
  const auto installed = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(installed, cgroup_memory_limit());
}

} // namespace troupe::detail
