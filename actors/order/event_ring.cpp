#include "actors/order/event_ring.hpp"

#include <cassert>
#include <memory>
#include <utility>

namespace troupe::detail {

status event_ring::record(driver& gpu, native_stream stream, std::uint64_t number,
                          native_event& event) {
  recording_ = number;
  recycle();
  status result;
  if (spare_.empty()) {
    result =
        gpu.events() != nullptr ? gpu.events()->create_event(event) : status{status::unsupported};
  } else {
    event = spare_.back();
    spare_.pop_back();
  }
  if (result) {
    nofail([&] { recorded_.emplace_back(number, event); });
    result = gpu.events()->record(event, stream);
  }
  if (!result)
    event = nullptr;
  published_[number % capacity] = event;
  return result;
}

status event_ring::order_after(driver& gpu, native_stream follower, std::uint64_t number) {
  assert(number < next_to_record());
  const auto give_back = [](std::atomic<unsigned>* count) { --*count; };
  ++borrowers_;
  const std::unique_ptr<std::atomic<unsigned>, decltype(give_back)> borrowed{&borrowers_};

  // A slot is overwritten only after its command has finished, so the event is read first.
  native_event event = published_[number % capacity];
  const bool needed = event != nullptr && !finished_.reached(number);
  return needed ? gpu.events()->order_after(follower, event) : status{};
}

void event_ring::recycle() {
  // A borrower that arrives after the second read sees the first, and leaves these events alone.
  const std::uint64_t finished = finished_.value();
  if (borrowers_ != 0)
    return;
  for (; !recorded_.empty() && recorded_.front().first <= finished; recorded_.pop_front())
    spare_.push_back(recorded_.front().second);
}

std::vector<native_event> event_ring::take_events() {
  assert(borrowers_ == 0);
  recycle();
  return std::exchange(spare_, {});
}

} // namespace troupe::detail
