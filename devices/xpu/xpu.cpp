#include "devices/xpu/xpu.hpp"

#include "devices/xpu/api.hpp"
#include "devices/xpu/card.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace troupe::detail {
namespace {

constexpr std::size_t host_alignment = 4096;
constexpr std::size_t largest_plain_segment = std::size_t{4} << 30; // On the second generation.
constexpr std::size_t bounce_bytes = std::size_t{4} << 20;
constexpr std::size_t seed_bytes = 1024;

/// `seed_bytes` of one value. They last for good, so a queued copy may read them at any time.
const std::byte* seed_of(int byte) {
  static const auto seeds = [] {
    std::array<std::array<std::byte, seed_bytes>, 256> all{};
    for (std::size_t value = 0; value < all.size(); ++value)
      all.at(value).fill(static_cast<std::byte>(value));
    return all;
  }();
  return seeds.at(static_cast<unsigned char>(byte)).data();
}

xpu_api::copy kind_of(direction way) {
  if (way.to == side::host)
    return xpu_api::copy::to_host;
  return way.from == side::host ? xpu_api::copy::to_device : xpu_api::copy::on_device;
}

/// Whatever the runtime cannot queue is done on the calling thread, once the stream has drained.
class xpu_driver final : public driver,
                         capability::events,
                         capability::peers,
                         capability::fast_memory {
public:
  xpu_driver(const xpu_api& api, int index) : api_(api), index_(index), card_(api, index) {}

  [[nodiscard]] const driver_traits& traits() const noexcept override { return card_.traits; }
  capability::events* events() noexcept override { return card_.has_events ? this : nullptr; }
  capability::peers* peers() noexcept override { return this; }
  capability::fast_memory* fast_memory() noexcept override { return this; }

  status activate() override { return TROUPE_XPU(xpu_set_device, index_); }

  // An id of 64 or more names a simulator of a device, and is put back as it is.
  status enter(int& former) override {
    const status asked = TROUPE_XPU(xpu_current_device, &former);
    return asked ? activate() : asked;
  }

  void leave(int former) noexcept override { api_.xpu_set_device(former); }

  status allocate(memory_kind kind, std::size_t bytes, void*& address) override {
    if (kind == memory_kind::pinned)
      return allocate_on_host(bytes, address);
    if (card_.generation() != 2)
      return TROUPE_XPU(xpu_malloc, &address, bytes, xpu_api::memory::main);

    // Plain memory lies within one of the card's banks. The other kind may span them.
    if (bytes <= largest_plain_segment) {
      const status plain = TROUPE_XPU(xpu_malloc, &address, bytes, xpu_api::memory::main);
      if (plain.code != status::out_of_memory)
        return plain;
    }
    return TROUPE_XPU(xpu_malloc, &address, bytes, xpu_api::memory::main_huge);
  }

  status allocate_fast(std::size_t bytes, void*& address) override {
    return TROUPE_XPU(xpu_malloc, &address, bytes, xpu_api::memory::l3);
  }

  status free(memory_kind kind, void* address) override {
    if (kind == memory_kind::main)
      return TROUPE_XPU_RELEASE(xpu_free, address);
    if (card_.pins_memory)
      return TROUPE_XPU_RELEASE(xpu_host_free, address);
    std::free(address);
    return {};
  }

  status create_stream(int, native_stream& stream) override {
    return TROUPE_XPU(xpu_stream_create, &stream);
  }

  status destroy_stream(native_stream stream) override {
    return TROUPE_XPU_RELEASE(xpu_stream_destroy, stream);
  }

  status copy(native_stream stream, void* to, const void* from, std::size_t bytes,
              direction way) override {
    if (way.to == side::host && way.from == side::host)
      return on_host_after(stream, [=] { std::memcpy(to, from, bytes); });
    if (api_.xpu_memcpy_async != nullptr)
      return TROUPE_XPU(xpu_memcpy_async, to, from, bytes, kind_of(way), stream);
    const status drained = wait_for_stream(stream);
    return drained ? TROUPE_XPU(xpu_memcpy, to, from, bytes, kind_of(way)) : drained;
  }

  // There is no memset, so a seed is uploaded and then doubled on the device.
  status fill(native_stream stream, void* to, int byte, std::size_t bytes, side where) override {
    if (where == side::host)
      return on_host_after(stream, [=] { std::memset(to, byte, bytes); });
    std::size_t done = std::min(bytes, seed_bytes);
    status result = copy(stream, to, seed_of(byte), done, {side::device, side::host});
    for (; result && done < bytes; done *= 2)
      result = copy(stream, static_cast<std::byte*>(to) + done, to, std::min(done, bytes - done),
                    {side::device, side::device});
    return result;
  }

  // The runtime can tell nothing of a stream, so its handle has to do for an id. Null is the
  // current device's default stream.
  status describe_stream(native_stream stream, stream_facts& facts) override {
    facts = {.native = stream,
             .id = std::bit_cast<std::uintptr_t>(stream),
             .may_be_foreign = stream != nullptr};
    return {};
  }

  status wait_for_stream(native_stream stream) override {
    return TROUPE_XPU_WAIT(xpu_wait, stream);
  }

  status create_event(native_event& event) override { return TROUPE_XPU(xpu_event_create, &event); }

  status destroy_event(native_event event) override {
    return TROUPE_XPU_RELEASE(xpu_event_destroy, event);
  }

  status record(native_event event, native_stream stream) override {
    return TROUPE_XPU(xpu_event_record, event, stream);
  }

  status order_after(native_stream stream, native_event event) override {
    return TROUPE_XPU(xpu_stream_wait_event, stream, event);
  }

  status wait_for_event(native_event event) override {
    return TROUPE_XPU_WAIT(xpu_event_wait, event);
  }

  // There is no path to open. Only a copy shows whether there is one.
  status find_path(int) override { return {status::unsupported}; }
  status reach_peer(int) override { return {}; }

  status copy_between(native_stream stream, void* to, int to_device, const void* from,
                      int from_device, std::size_t bytes) override {
    if (const status drained = wait_for_stream(stream); !drained)
      return drained;
    status result = TROUPE_XPU(xpu_memcpy_peer, to_device, to, from_device, from, bytes);
    if (result.code != status::unsupported)
      return result;

    result = {};
    std::vector<std::byte> bounce(std::min(bytes, bounce_bytes));
    for (std::size_t done = 0; result && done < bytes; done += bounce.size()) {
      const std::size_t part = std::min(bounce.size(), bytes - done);
      result = copy_on(from_device, bounce.data(), static_cast<const std::byte*>(from) + done, part,
                       xpu_api::copy::to_host);
      if (result)
        result = copy_on(to_device, static_cast<std::byte*>(to) + done, bounce.data(), part,
                         xpu_api::copy::to_device);
    }
    const status back = activate();
    return result ? back : result;
  }

private:
  /// Where nothing can be pinned, copies work as well from ordinary memory, only more slowly.
  status allocate_on_host(std::size_t bytes, void*& address) {
    if (card_.pins_memory)
      return TROUPE_XPU(xpu_host_alloc, &address, bytes, 0);
    address = std::aligned_alloc(host_alignment, bytes);
    return xpu_api::check(address != nullptr ? 0 : ENOMEM, "aligned_alloc");
  }

  template <class Work>
  status on_host_after(native_stream stream, Work work) {
    const status drained = wait_for_stream(stream);
    if (drained)
      work();
    return drained;
  }

  /// Cards share one map of addresses, so the current device says whose memory is meant.
  status copy_on(int device, void* to, const void* from, std::size_t bytes, xpu_api::copy kind) {
    const status chosen = TROUPE_XPU(xpu_set_device, device);
    return chosen ? TROUPE_XPU(xpu_memcpy, to, from, bytes, kind) : chosen;
  }

  const xpu_api& api_;
  int index_;
  const xpu_card card_;
};

class xpu_backend final : public backend {
public:
  explicit xpu_backend(const std::string& library) : api_(library) {}

  [[nodiscard]] int device_count() const noexcept override { return api_.device_count; }

  std::unique_ptr<driver> open(int index) override {
    return std::make_unique<xpu_driver>(api_, index);
  }

private:
  xpu_api api_;
};

} // namespace

std::unique_ptr<backend> load_xpu(const config& settings) {
  return std::make_unique<xpu_backend>(settings.xpu_library);
}

} // namespace troupe::detail
