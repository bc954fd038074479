#include "runtime/reports/formats.hpp"

#include <ctime>

namespace troupe::detail {
namespace {

/// From local midnight, which is how RMM gives its times.
std::chrono::nanoseconds time_of_day(std::chrono::system_clock::time_point when) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(when);
  std::tm local{};
  localtime_r(&seconds, &local);
  return (when.time_since_epoch() + std::chrono::seconds{local.tm_gmtoff}) % std::chrono::days{1};
}

} // namespace

void write_rmm_log(output_file& to, const device_state& device, const recorder& recording,
                   std::size_t position) {
  const std::chrono::nanoseconds began = time_of_day(recording.began);
  to.write("Thread,Time,Action,Pointer,Size,Stream\n");
  recording.read(position, [&](const recorder::entry& next) {
    const auto row = [&](const auto& event, std::string_view action, const std::byte* address,
                         const stream_state* elsewhere = nullptr) {
      if (!is_main_memory_of(device, event.asked_of))
        return;
      const std::chrono::hh_mm_ss time{
          floor<std::chrono::microseconds>((began + next.at) % std::chrono::days{1})};
      to.write(fmt::format("{},{:02}:{:02}:{:02}.{:06},{},{:#x},{},{:#x}\n", next.thread,
                           time.hours().count(), time.minutes().count(), time.seconds().count(),
                           time.subseconds().count(), action, number_of(address), event.bytes,
                           elsewhere != nullptr ? stream_number(elsewhere)
                                                : stream_number(event.asked_of)));
    };
    if (const auto* allocated = std::get_if<event::allocated>(&next.what))
      row(*allocated, "allocate", allocated->address);
    else if (const auto* dropped = std::get_if<event::dropped>(&next.what))
      row(*dropped, "free", dropped->address, dropped->last_user);
    else if (const auto* refused = std::get_if<event::refused>(&next.what))
      row(*refused, "allocate failure", nullptr);
  });
}

} // namespace troupe::detail
