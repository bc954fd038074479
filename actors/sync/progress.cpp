#include "actors/sync/progress.hpp"

#include <cassert>

namespace troupe::detail {

struct progress::subscriber {
  std::uint64_t number = 0;
  job reaction;
  std::atomic_flag claimed;
  subscriber* next = nullptr;
  std::shared_ptr<subscriber> listed; ///< The share that the list of newcomers holds.

  void react() {
    if (!claimed.test_and_set())
      std::exchange(reaction, {})();
  }
};

void progress::when(std::uint64_t number, job reaction) {
  if (reached(number))
    return reaction();

  const auto newcomer = std::make_shared<subscriber>();
  newcomer->number = number;
  newcomer->reaction = std::move(reaction);
  newcomer->listed = newcomer;
  newcomer->next = newcomers_.load();
  while (!newcomers_.compare_exchange_weak(newcomer->next, newcomer.get())) {
  }

  // We push and then read the value, `advance` does the reverse, and all four steps are
  // sequentially consistent. So at least one side sees the other, and the flag settles a tie.
  if (reached(number))
    newcomer->react();
}

void progress::advance(std::uint64_t number) {
  assert(number >= value());
  value_.store(number);
  if (newcomers_.load() != nullptr)
    collect();
  while (!waiting_.empty() && waiting_.begin()->first <= number)
    waiting_.extract(waiting_.begin()).mapped()->react();
}

void progress::collect() {
  subscriber* oldest = nullptr;
  for (subscriber* newest = newcomers_.exchange(nullptr); newest != nullptr;)
    oldest = std::exchange(newest, std::exchange(newest->next, oldest));
  for (; oldest != nullptr; oldest = oldest->next)
    waiting_.emplace(oldest->number, std::move(oldest->listed));
}

} // namespace troupe::detail
