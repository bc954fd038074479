// The steps that ask for memory, and the host's own access to it.

#include "tests/model/player.hpp"

#include <chrono>
#include <cstring>

namespace troupe::model {
namespace {

/// The size of the second buffer, in a request for two.
constexpr std::size_t companion_bytes = 3 * kib;

std::size_t rounded(std::size_t bytes) {
  return (bytes + 255) / 256 * 256;
}

bool asks_for_two(const step& asked, const program& plan) {
  return asked.what == operation::request && asked.variant && !plan.slots[asked.target].pinned;
}

buffer wrap_host_memory(const device& cpu, std::size_t bytes) {
  constexpr std::align_val_t alignment{256};
  void* own = operator new(bytes, alignment);
  return cpu.wrap(own, bytes, [own] { operator delete(own, alignment); });
}

std::chrono::nanoseconds timeout_of(patience waits) {
  if (waits == patience::endless)
    return std::chrono::nanoseconds::max();
  return std::chrono::microseconds{waits == patience::brief ? 300 : 0};
}

} // namespace

const tenant* player::tenant_of(const step& next) const {
  const std::size_t device = scene_.plan.streams[next.stream].device;
  if (next.charged == charged_to::nobody)
    return nullptr;
  const tenant& named =
      next.charged == charged_to::reservation
          ? reservations_[device].at(next.reservation)
          : scene_.budgets[device].at(next.charged == charged_to::small_budget ? 0 : 1);
  if (!named.handle)
    return nullptr;
  ++named.past->steps;
  return &named;
}

void player::allocate(const step& next) {
  const stream& on = streams_[next.stream].handle;
  const tenant* charged = tenant_of(next);
  slots_[next.target] = {};
  std::optional<buffer> made;
  try {
    if (scene_.plan.slots[next.target].pinned)
      made = on.device().allocate_pinned(next.bytes);
    else if (next.wraps && charged == nullptr)
      made = wrap_host_memory(on.device(), next.bytes);
    else if (charged != nullptr)
      made = on.allocate(next.bytes, charged->handle);
    else
      made = next.variant ? on.try_allocate(next.bytes) : on.allocate(next.bytes);
  } catch (const error& why) {
    return scene_.check_refusal(why, charged != nullptr);
  }
  if (!made)
    return scene_.check_refusal({errc::out_of_memory, "try_allocate gave nothing"}, false);
  slots_[next.target] = scene_.track(std::move(*made), next.bytes, charged);
  touch_new(next);
}

// Each run has the same shape, so that later ones get the slots that earlier ones' work is on.
void player::allocate_planned(const step& next) {
  const stream& on = streams_[next.stream].handle;
  memory_plan& plan = plans_[scene_.plan.streams[next.stream].device];
  if (!plan)
    plan = on.device().make_memory_plan({.time_limit = std::chrono::milliseconds{1}});
  if (on.stats().fast_bytes == 0 && next.variant)
    with_room(on, [&] { return on.set_fast_memory(16 * kib); }).wait();

  slot& target = slots_[next.target];
  target = {};
  {
    planned_run run = plan.begin_run(on);
    slot passing = scene_.track(run.allocate(4 * kib), 4 * kib, nullptr);
    // Any stream may be the first to write it.
    const std::size_t beside = (next.stream + next.value % 2) % streams_.size();
    const step first{.stream = streams_[beside].where == streams_[next.stream].where ? beside
                                                                                     : next.stream};
    const stream& writing = streams_[first.stream].handle;
    expect(first, with_room(writing, [&] { return writing.fill(*passing.real, next.value); }), {});
    target = scene_.track(run.allocate(4 * kib), 4 * kib, nullptr);
    expect(next, with_room(on, [&] { return on.copy(*target.real, *passing.real); }), {});
    target.model->bytes.fill(0, target.model->size, next.value);
  }
  plan.sync().get();
}

// The sooner that new memory is written, the likelier that is to meet its last owner's work.
void player::touch_new(const step& next) {
  const open_stream& on = streams_[next.stream];
  const auto& [real, model] = slots_[next.target];
  if (model->on_host) {
    std::memset(real->data(), next.value, model->body);
  } else if (scene_.plan.streams[next.stream].adopted && next.value % 2 == 0) {
    backend_of(on.where).choose(on.where.index);
    backend_of(on.where).fill(on.handle.native(), real->data(), next.value, model->body);
  } else {
    return; // Any stream may be the first to write it.
  }
  model->bytes.fill(0, model->body, next.value);
}

void player::ask(const step& next) {
  const stream& on = streams_[next.stream].handle;
  const tenant* charged = tenant_of(next);
  if (next.what == operation::amend && charged == nullptr)
    return;
  request& made = requests_.emplace_back(request{&next});
  if (charged != nullptr)
    made.charged = *charged;
  const std::stop_token stop = made.stop.get_token();
  wait_options options{.timeout = timeout_of(next.waits), .priority = next.priority, .stop = &stop};
  if (next.what == operation::reserve) {
    made.answer = made.charged.handle.reserve(next.bytes, options);
    return;
  }
  if (next.what == operation::amend) {
    charged->past->lower_limit(rounded(next.bytes));
    made.answer = charged->handle.resize(next.bytes, options);
    return;
  }
  options.budget = made.charged.handle ? &made.charged.handle : nullptr;
  if (scene_.plan.slots[next.target].pinned)
    made.answer = on.device().async_allocate_pinned(next.bytes, options);
  else if (asks_for_two(next, scene_.plan))
    made.answer = on.async_allocate({next.bytes, companion_bytes}, options);
  else
    made.answer = on.async_allocate(next.bytes, options);
}

void player::set_limit(const step& next) {
  const tenant& changed = *tenant_of(next);
  changed.past->lower_limit(next.bytes);
  if (next.variant)
    changed.handle.set_limit(next.bytes, next.bytes / 2);
  else
    changed.handle.set_limit(next.bytes);
}

void player::watch_pressure(const step& next) {
  if (pressure_.valid() && pressure_.ready()) {
    const memory_pressure news = pressure_.get();
    if (news.bytes_short == 0 || (news.over_budget ? !news.budget : !scene_.plan.tight))
      throw std::logic_error{"there is word of pressure, but nothing can be short"};
  }
  pressure_ = streams_[next.stream].handle.device().pressure();
}

void player::claim(const step& next) {
  if (requests_.empty())
    return;
  request oldest = std::move(requests_.front());
  requests_.pop_front();
  const budget& charged = oldest.charged.handle;
  // Any other request may be waiting for memory that this very thread holds.
  const bool sure_to_end =
      oldest.asked->waits != patience::endless || (!scene_.plan.tight && !charged);

  const auto settle = [&](auto& answer) {
    if (next.settled == settlement::abandon)
      return;
    if (next.settled == settlement::take && !sure_to_end && !answer.ready())
      return requests_.push_back(std::move(oldest));
    const bool cancelled = next.settled == settlement::cancel && answer.cancel();
    const bool stopped = next.settled == settlement::stop && oldest.stop.request_stop();
    answer.wait();
    const error* why = answer.error();
    const bool says_cancelled = why != nullptr && why->code() == errc::cancelled;
    if (says_cancelled != cancelled && !stopped)
      throw std::logic_error{"a request's answer disagrees with what cancel returned"};
    if (why != nullptr && !says_cancelled)
      check_refusal(*oldest.asked, oldest.charged, *why);
    if constexpr (!std::is_void_v<decltype(answer.get())>)
      if (why == nullptr)
        keep(oldest, answer.get());
  };
  std::visit(settle, oldest.answer);
}

void player::keep(const request& granted, buffer made) {
  const step& asked = *granted.asked;
  slot& kept = slots_[asked.target];
  kept = scene_.track(std::move(made), asked.bytes,
                      granted.charged.handle ? &granted.charged : nullptr);
  if (kept.model->on_host)
    touch_new(asked);
}

void player::keep(const request& granted, std::vector<buffer> made) {
  if (made.size() != 2 || made[1].size() != companion_bytes)
    throw std::logic_error{"a request for two buffers was granted something else"};
  keep(granted, std::move(made[0]));
}

void player::keep(const request& granted, budget made) {
  const step& asked = *granted.asked;
  reservations_[scene_.plan.streams[asked.stream].device].at(asked.reservation) = {
      std::move(made), granted.charged.mark, granted.charged.past};
}

void player::check_refusal(const step& asked, const tenant& charged, const error& why) const {
  const program& plan = scene_.plan;
  const bool grows = asked.what == operation::amend;
  const auto& limited_by = grows ? charged.parent : charged.past;
  const std::size_t total =
      rounded(asked.bytes) + (asks_for_two(asked, plan) ? companion_bytes : 0);
  const bool may_wait = plan.tight || limited_by;
  const bool may_have_holes = charged.parent && !grows && charged.past->steps > 1;
  const bool allowed =
      (why.code() == errc::timed_out && may_wait && asked.waits != patience::endless) ||
      (why.code() == errc::over_budget && limited_by && total > limited_by->least_limit_bytes) ||
      (why.code() == errc::out_of_memory && plan.tight && may_have_holes) ||
      (why.code() == errc::preempted && grows) || (why.code() == errc::shut_down && plan.abrupt);
  if (!allowed)
    fail(std::string{"a request that should have been granted was refused: "} + why.what());
}

void player::inspect(const step& next) {
  const auto& [real, model] = slots_[next.target];
  const future<void> idle = real->idle();
  idle.wait();
  if ((idle.error() != nullptr) != (model->causes != 0))
    throw std::logic_error{"idle should fail exactly when the last write did"};
  model->lanes = {};
  if (!model->on_host)
    return;

  auto* bytes = static_cast<std::uint8_t*>(real->data());
  if (const auto wrong = model->bytes.mismatch({bytes, model->size}))
    throw std::logic_error{"in an idle buffer, " + *wrong};
  std::memset(bytes, next.value, model->body);
  model->bytes.fill(0, model->body, next.value);
}

} // namespace troupe::model
