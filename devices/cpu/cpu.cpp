#include "devices/cpu/cpu.hpp"

#include "devices/cpu/cgroup.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace troupe::detail {
namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20;
constexpr std::size_t segment_alignment = 4096;
constexpr int address_space_only = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

status checked(bool succeeded, const char* call) {
  if (succeeded)
    return {};
  const int code = errno;
  return code == ENOMEM ? status{status::out_of_memory, code, call, "ENOMEM"}
                        : status{status::failed, code, call, "errno"};
}

/// Work runs on the stream actor's thread, so there is no native stream and no event.
class cpu_driver final : public driver, capability::virtual_memory {
public:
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
