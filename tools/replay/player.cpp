#include "tools/replay/player.hpp"

#include "tools/output/failure.hpp"
#include "tools/replay/retry.hpp"
#include "troupe/memory_size.hpp"

#include <spdlog/fmt/fmt.h>

#include <utility>

namespace replay {
namespace {

using namespace tools;

/// Adds up how long its scope lasted, however that ends.
class stopwatch {
public:
  explicit stopwatch(std::chrono::nanoseconds& result) : result_(result) {}
  ~stopwatch() { result_ += std::chrono::steady_clock::now() - start_; }

private:
  std::chrono::nanoseconds& result_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

failure blame(const event& culprit, const troupe::error& why) {
  // `would_block` gets here only after a wait, when there is no more memory to come back.
  if (why.code() != troupe::errc::out_of_memory && why.code() != troupe::errc::would_block)
    return {exit_code::fault, culprit.line, why.what()};
  return {exit_code::out_of_memory, culprit.line,
          fmt::format("out of memory for the block of {} bytes ({}): {}", culprit.bytes,
                      troupe::format_bytes(culprit.bytes), why.what())};
}

} // namespace

player::player(const trace& log, troupe::device device, const manner& how)
    : log_(log), device_(std::move(device)), how_(how), blocks_(log.slots),
      past_(how.passes * log.events.size()) {
  streams_.reserve(log.streams);
  while (streams_.size() < log.streams)
    streams_.push_back(device_.make_stream());
  if (how.verify)
    verifier_.emplace();
}

void player::play(progress& meter) {
  while (passes_ < how_.passes) {
    ++passes_;
    const std::uint64_t calls_before = device_.stats().driver_calls;
    play_pass(meter);
    last_pass_calls_ = device_.stats().driver_calls - calls_before;
  }
}

void player::play_pass(progress& meter) {
  live_bytes_ = 0;
  {
    const stopwatch timer{elapsed_};
    for (const event& next : log_.events) {
      perform(next);
      if (how_.keep_history)
        note_levels(next);
      meter.update(how_.activity, ++played_, how_.passes * log_.events.size());
    }
  }
  for (event leak : log_.leaks) {
    leak.what = action::free;
    perform(leak);
  }
  device_.sync().get();
}

void player::perform(const event& next) {
  try {
    if (next.what == action::allocate)
      allocate(next);
    else if (next.what != action::nothing)
      free(next);
  } catch (const troupe::error& why) {
    throw blame(next, why);
  }
}

void player::allocate(const event& next) {
  const troupe::stream& stream = streams_[next.stream];
  troupe::buffer& block = blocks_[next.slot];
  block = retry_when_idle(device_, [&] { return stream.allocate(next.bytes); });
  if (verifier_)
    verifier_->write_pattern(stream, block, next.line);
}

void player::free(const event& next) {
  const troupe::stream& stream = streams_[next.stream];
  troupe::buffer block = std::move(blocks_[next.slot]);
  if (verifier_)
    verifier_->check(stream, block, next.line);
  // A free on another stream says that this stream was the block's last user.
  if (next.what == action::free_elsewhere)
    retry_when_idle(device_, [&] { stream.submit([](troupe::task&) {}, troupe::use(block)); });
  if (how_.in_step && (verifier_ || next.what == action::free_elsewhere)) {
    device_.sync().get();
    block = {};
    device_.drain().get();
  }
}

void player::note_levels(const event& last) {
  live_bytes_ = last.what == action::allocate ? live_bytes_ + last.bytes : live_bytes_ - last.bytes;
  const troupe::device_stats now = device_.stats();
  // A peak may have come and gone within the event.
  const bool peaked =
      std::exchange(peak_reserved_bytes_, now.peak_reserved_bytes) < now.peak_reserved_bytes;
  past_.add({.live = live_bytes_,
             .reserved = peaked ? now.peak_reserved_bytes : now.reserved_bytes,
             .pending = now.pending_bytes});
}

} // namespace replay
