// Where HIP differs from CUDA.

#include "devices/hip/hip.hpp"

#include "devices/gpu/gpu_driver.hpp"
#include "devices/gpu/gpu_facts.hpp"
#include "devices/hip/api.hpp"

#include <array>
#include <bit>
#include <chrono>
#include <memory>
#include <thread>

namespace troupe::detail {
namespace {

// The library may be of another major version than the header, so these must not have moved.
static_assert(hipDeviceAttributeComputeCapabilityMajor == 23 &&
              hipDeviceAttributeComputeCapabilityMinor == 61 &&
              hipDeviceAttributeMultiprocessorCount == 63 &&
              hipDeviceAttributeMaxThreadsPerMultiProcessor == 57 &&
              hipDeviceAttributeMaxThreadsPerBlock == 56 && hipDeviceAttributeMaxGridDimX == 29);

class hip_device_facts : public gpu_facts<hip_api> {
public:
  hip_device_facts(const hip_api& api, int index) : gpu_facts(api, index) {
    const auto attribute = [&](hipDeviceAttribute_t wanted) {
      int value = 0;
      require(TROUPE_CALL(hipDeviceGetAttribute, &value, wanted, index));
      return value;
    };
    std::array<char, 256> name{};
    require(TROUPE_CALL(hipDeviceGetName, name.data(), name.size() - 1, index));
    traits.name = name.data();
    traits.events_need_stream = traits.runtime_version >= 50700000; // To see if it is capturing.
    traits.compute_major = attribute(hipDeviceAttributeComputeCapabilityMajor);
    traits.compute_minor = attribute(hipDeviceAttributeComputeCapabilityMinor);
    traits.multiprocessors = attribute(hipDeviceAttributeMultiprocessorCount);
    traits.max_threads_per_multiprocessor =
        attribute(hipDeviceAttributeMaxThreadsPerMultiProcessor);
    traits.max_threads_per_block = attribute(hipDeviceAttributeMaxThreadsPerBlock);
    traits.max_grid_size = {attribute(hipDeviceAttributeMaxGridDimX),
                            attribute(hipDeviceAttributeMaxGridDimY),
                            attribute(hipDeviceAttributeMaxGridDimZ)};
  }
};

/// It offers no virtual memory, which is in beta: early versions map nothing, and later ones fail
/// to unmap.
class hip_driver final : public gpu_driver<hip_api, hip_device_facts> {
public:
  using gpu_driver::gpu_driver;

  // There is no stack of contexts, but making a device current creates nothing on it either.
  status enter(int& former) override {
    int device = 0;
    status result = TROUPE_CALL(hipGetDevice, &device);
    if (result)
      result = TROUPE_CALL(set_device, index_);
    if (result)
      former = std::bit_cast<int>(
          caller{static_cast<std::int16_t>(device), static_cast<std::int16_t>(relax_thread())});
    return result;
  }

  void leave(int former) noexcept override {
    const auto [device, mode] = std::bit_cast<caller>(former);
    restore_thread(mode);
    (void)api_.set_device(device);
  }

  // Streams have no ids, so a new one with a recycled handle passes for the old one. That only
  // makes it wait for what the old one was given.
  status describe_stream(native_stream stream, stream_facts& facts) override {
    // hipStreamLegacy, which is 1, would be an invalid handle to an older library.
    hipStream_t named = std::bit_cast<std::uintptr_t>(stream) != 1 ? as_stream(stream) : nullptr;
    facts.native = named;
    facts.id = std::bit_cast<std::uintptr_t>(named);
    facts.per_thread = named == hipStreamPerThread;
    facts.capturing = !facts.per_thread && is_capturing(named);
    if (facts.per_thread || named == nullptr)
      return {};

    unsigned flags = 0;
    const status result = TROUPE_CALL(stream_flags, named, &flags);
    facts.foreign = result && api_.hipGetStreamDeviceId(named) != index_;
    facts.can_capture = (flags & hipStreamNonBlocking) != 0;
    return result;
  }

  status wait_for_stream(native_stream stream) override {
    return outside_captures([&] { return gpu_driver::wait_for_stream(stream); });
  }

  status create_event(native_event& event) override {
    auto made = std::make_unique<event_pair>();
    status result = make_event(made->for_streams, hipEventDisableTiming);
    if (!result)
      return result;
    try {
      result = make_event(made->for_host, hipEventBlockingSync); // With another flag, waits spin.
    } catch (...) {
      (void)gpu_driver::destroy_event(made->for_streams);
      throw;
    }
    if (result)
      event = made.release();
    else
      (void)gpu_driver::destroy_event(made->for_streams); // The first failure is the one to report.
    return result;
  }

  status destroy_event(native_event event) override {
    const std::unique_ptr<event_pair> both{&pair_of(event)};
    const status first = gpu_driver::destroy_event(both->for_streams);
    const status second = gpu_driver::destroy_event(both->for_host);
    return first ? second : first;
  }

  // The host's comes last, so that both may be recorded anew once it has been reached.
  status record(native_event event, native_stream stream) override {
    const status first = gpu_driver::record(pair_of(event).for_streams, stream);
    return first ? gpu_driver::record(pair_of(event).for_host, stream) : first;
  }

  status order_after(native_stream stream, native_event event) override {
    return gpu_driver::order_after(stream, pair_of(event).for_streams);
  }

  status wait_for_event(native_event event) override {
    return outside_captures([&] { return gpu_driver::wait_for_event(pair_of(event).for_host); });
  }

private:
  /// A thread that waits for one of ROCm's events holds its lock all the while, and a stream needs
  /// that lock to follow the event. So each of troupe's events is two of HIP's.
  struct event_pair {
    native_event for_streams = nullptr;
    native_event for_host = nullptr;
  };

  static event_pair& pair_of(native_event event) { return *static_cast<event_pair*>(event); }

  struct caller {
    std::int16_t device;
    std::int16_t capture_mode;
  };

  /// ROCm 5.7 and 6.0 refuse a wait during any thread's global capture, whatever this thread's
  /// mode. The capture stays valid, and nothing says when it ends.
  template <class Wait>
  static status outside_captures(Wait wait) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds{1}))
      if (const status result = wait(); result.native_code != hipErrorStreamCaptureUnsupported)
        return result;
  }
};

} // namespace

std::unique_ptr<backend> load_hip(const config& settings) {
  return std::make_unique<gpu_backend<hip_api, hip_driver>>(settings.hip_library);
}

} // namespace troupe::detail
