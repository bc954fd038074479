#pragma once

#include "actors/shared/device_state.hpp"

#include <exception>

namespace troupe::detail {

/// Streams, events, graphs and libraries' handles take device memory from the driver, which the
/// cache may be holding. This gets that memory back between the attempts at one such call.
///
/// The first step gives up the idle cache, and waits only for actors that never wait for work. That
/// frees pages. Segments go to the reaper, so the second step waits for that, on the threads where
/// an allocation would. For any thread but the device actor's, while it has borrowed no heap.
class driver_retry {
public:
  explicit driver_retry(device_state& device) noexcept : device_(device) {}

  /// Takes the next step. False if there is none, and so no point in another attempt.
  [[nodiscard]] bool make_room();

  /// Throws the last attempt's failure, or `would_block` if memory was still on its way back then.
  [[noreturn]] void give_up(const std::exception& why) const;

private:
  void trim_cache();
  bool wait_for_reaper();

  device_state& device_;
  int steps_ = 0;
  bool is_leaving_ = false;
};

/// Repeats a driver call for as long as it is out of memory and room can be made.
template <class Call>
status retry_status(device_state& device, Call call) {
  for (driver_retry retry{device};;)
    if (const status result = call(); result.code != status::out_of_memory || !retry.make_room())
      return result;
}

inline bool is_out_of_memory(const std::exception& why) noexcept {
  const auto* own = dynamic_cast<const error*>(&why);
  return own != nullptr && own->code() == errc::out_of_memory;
}

/// The same for a call that throws.
template <class Call>
auto retry_throwing(device_state& device, Call call,
                    bool (*lacks_memory)(const std::exception&) = is_out_of_memory) {
  for (driver_retry retry{device};;) {
    try {
      return call();
    } catch (const std::exception& why) {
      if (!lacks_memory(why))
        throw;
      if (!retry.make_room())
        retry.give_up(why);
    }
  }
}

} // namespace troupe::detail
