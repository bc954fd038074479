#include "actors/device/stream_table.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {

stream_state& stream_table::open() {
  if (closing_)
    throw shut_down_error();
  if (const error* why = device_.lost.get())
    throw *why;
  if (std::ranges::count_if(running_, &stream_state::has_handles) >= std::ptrdiff_t{max_open})
    throw error{errc::not_supported,
                fmt::format("cannot make a stream on {}: {} are open, which is the most",
                            to_string(device_.where), max_open)};

  if (drained_.empty())
    drained_.push_back(&add_place());
  native_stream native = nullptr;
  if (const status made = device_.driver->create_stream(native); !made)
    throw device_.fail(made, "making a stream");

  stream_state& stream = *drained_.back();
  try {
    stream.open(start_(stream, native));
  } catch (...) {
    (void)device_.driver->destroy_stream(native);
    throw;
  }
  drained_.pop_back();
  running_.insert(&stream);
  return stream;
}

void stream_table::closed(stream_state& stream) {
  running_.erase(&stream);
  drained_.push_back(&stream);
  answer_if_all_closed();
}

void stream_table::close_all(promise<void> answer) {
  closing_ = true;
  all_closed_ = std::move(answer);
  for (stream_state* stream : running_)
    stream->close();
  answer_if_all_closed();
}

bool stream_table::busy() const noexcept {
  return std::ranges::any_of(running_, [](const stream_state* stream) {
    return !stream->line.finished.reached(stream->line.submitted());
  });
}

stream_state& stream_table::add_place() {
  stream_state& stream = device_.streams.emplace(device_);
  if (device_.driver->traits().asynchronous) {
    stream.buffers = &memory_.add_heap(reuse_rule::in_stream_order, &stream.line);
    stream.scratch = &memory_.add_heap(reuse_rule::once_issued, &stream.line);
  } else {
    stream.buffers = stream.scratch = &memory_.add_heap(reuse_rule::once_finished, &stream.line);
  }
  return stream;
}

void stream_table::answer_if_all_closed() {
  if (all_closed_ && running_.empty())
    std::exchange(all_closed_, std::nullopt)->succeed();
}

} // namespace troupe::detail
