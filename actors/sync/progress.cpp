#include "actors/sync/progress.hpp"

#include <algorithm>
#include <cassert>

namespace troupe::detail {

struct progress::subscriber {
  std::uint64_t number = 0;
  std::uint64_t order = 0;
  job reaction;
  std::shared_ptr<const future_core> answered;
  std::atomic_flag claimed; ///< Settles a tie between its own thread and the list's owner.
  subscriber* next = nullptr;
  std::shared_ptr<subscriber> listed; ///< The share that the list of newcomers holds.

  [[nodiscard]] bool is_needless() const noexcept { return answered && answered->is_unwanted(); }

  void react() {
    if (!claimed.test_and_set())
      std::exchange(reaction, {})();
  }
};

progress::~progress() {
  for (subscriber* each = newcomers_; each != nullptr;)
    std::exchange(each, each->next)->listed.reset();
}

void progress::subscribe(std::uint64_t number, job reaction,
                         std::shared_ptr<const future_core> answered) noexcept {
  if (answered && --until_weeding_ < 0)
    weed_newcomers();

  const auto newcomer = nofail([] { return std::make_shared<subscriber>(); });
  newcomer->number = number;
  newcomer->order = subscriptions_++;
  newcomer->reaction = std::move(reaction);
  newcomer->answered = std::move(answered);
  newcomer->listed = newcomer;
  push(*newcomer, *newcomer);
  if (reached(number))
    newcomer->react();
}

void progress::push(subscriber& first, subscriber& last) noexcept {
  last.next = newcomers_.load();
  while (!newcomers_.compare_exchange_weak(last.next, &first)) {
  }
}

void progress::weed_newcomers() noexcept {
  until_weeding_ = least_to_weed;
  std::uint64_t soonest = 0;
  do { // Again if an advance may have missed one while it was off the list.
    subscriber* first = nullptr;
    subscriber* last = nullptr;
    std::ptrdiff_t kept = 0;
    soonest = UINT64_MAX;
    for (subscriber* rest = newcomers_.exchange(nullptr); rest != nullptr;) {
      subscriber& each = *std::exchange(rest, rest->next);
      if (const bool due = reached(each.number); due || each.is_needless()) {
        const auto last_share = std::move(each.listed);
        if (due)
          each.react();
        continue;
      }
      each.next = std::exchange(first, &each);
      last = last != nullptr ? last : &each;
      soonest = std::min(soonest, each.number);
      ++kept;
    }
    if (first == nullptr)
      return;
    push(*first, *last);
    until_weeding_ = kept + std::ptrdiff_t{least_to_weed};
  } while (reached(soonest));
}

void progress::advance(std::uint64_t number) {
  assert(number >= value());
  value_.store(number);
  if (newcomers_.load() != nullptr)
    collect();
  while (!waiting_.empty() && waiting_.begin()->first.first <= number)
    waiting_.extract(waiting_.begin()).mapped()->react();
}

void progress::collect() {
  for (subscriber* rest = newcomers_.exchange(nullptr); rest != nullptr;) {
    subscriber& each = *std::exchange(rest, rest->next);
    nofail([&] { waiting_.emplace(std::pair{each.number, each.order}, std::move(each.listed)); });
  }
  if (waiting_.size() >= weed_waiting_at_) {
    std::erase_if(waiting_, [](const auto& entry) { return entry.second->is_needless(); });
    weed_waiting_at_ = 2 * waiting_.size() + least_to_weed;
  }
}

} // namespace troupe::detail
