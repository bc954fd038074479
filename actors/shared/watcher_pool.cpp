#include "actors/shared/watcher_pool.hpp"

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

void lazy_activation::ensure() noexcept {
  try {
    if (!std::exchange(is_active_, true))
      device_.activate();
  } catch (...) {
    device_.lose_with_actor(cause_of_throw("troupe-watcher"));
  }
}

class watcher_pool::watcher final : public receiver<watcher_message> {
public:
  watcher(watcher_pool& pool, member& self) noexcept : pool_(pool), self_(self) {}

  void died(const std::string& cause) override { pool_.device_.lose_with_actor(cause); }

  void receive(watcher_message&&) override {
    pool_.serve(thread_);
    self_.busy.clear();
  }

private:
  watcher_pool& pool_;
  member& self_;
  lazy_activation thread_{pool_.device_, /*is_active=*/false};
};

void watcher_pool::post(chore& work) noexcept {
  if (work.listed_.exchange(true))
    return;
  work.next_ = nullptr;
  push(work);
}

void watcher_pool::close() noexcept {
  members_.for_each([](member& each) { each.actor.close(); });
}

void watcher_pool::push(chore& first) noexcept {
  if (chore* newest = nullptr; !chores_.compare_exchange_strong(newest, &first)) {
    chore* last = &first;
    while (last->next_ != nullptr)
      last = last->next_;
    for (last->next_ = newest; !chores_.compare_exchange_weak(last->next_, &first);) {
    }
  }
  if (!summoned_.exchange(true))
    summon();
}

// The device admits callers until all its streams have finished, and no chore matters after that.
void watcher_pool::summon() noexcept {
  runtime_state& runtime = device_.runtime;
  if (runtime.is_inherited() || !device_.admit_caller())
    return;
  try {
    member* idle = members_.find([](member& each) { return each.busy.set(); });
    (idle != nullptr ? *idle : start_watcher()).actor.send({});
  } catch (const std::exception& why) {
    // That delays continuations, but is just as safe.
    runtime.log.write(log_level::warning, why.what());
    runtime.continuations->send(nofail_job([this] { serve_as_guest(); }));
  }
  device_.see_caller_out();
}

watcher_pool::member& watcher_pool::start_watcher() {
  const auto made = std::make_shared<member>();
  made->busy.set();
  made->actor.open(device_.runtime.actors->spawn<watcher_message>(
      "troupe-watcher", std::make_unique<watcher>(*this, *made)));
  return nofail([&]() -> member& { return members_.add(made); });
}

void watcher_pool::serve(lazy_activation& thread) noexcept {
  summoned_ = false;
  while (chore* taken = chores_.exchange(nullptr)) {
    if (taken->next_ != nullptr)
      push(*taken->next_);
    taken->listed_ = false;
    taken->run(thread);
  }
}

void watcher_pool::serve_as_guest() noexcept {
  const device_visit here{device_};
  lazy_activation thread{device_, /*is_active=*/true};
  serve(thread);
}

} // namespace troupe::detail
