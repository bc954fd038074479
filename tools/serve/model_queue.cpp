#include "tools/serve/model_queue.hpp"

#include "tools/serve/refusal.hpp"
#include "troupe/asio.hpp"

#include <asio/co_spawn.hpp>

#include <algorithm>

namespace serve {
namespace {

std::size_t missing_bytes(const served_model& wanted) {
  const model_weights& weights = wanted.engine->weights();
  if (weights.evictable_bytes == 0)
    return 0;
  const troupe::region_stats now = weights.region.stats();
  return now.bytes - now.resident_bytes;
}

} // namespace

model_queue::ticket::ticket(model_queue& all, std::shared_ptr<served_model> wanted)
    : all_(all), wanted_(std::move(wanted)), finished_before_(all.finished_) {
  ++wanted_->counts->waiting;
  all_.line_.push_back(this);
  all_.advance();
}

model_queue::ticket::~ticket() {
  if (admitted_) {
    if (--all_.busy_.at(wanted_.get()) == 0)
      all_.busy_.erase(wanted_.get());
    --all_.admitted_;
    ++all_.finished_;
  } else if (!settled_.is_set()) {
    all_.settle(*this);
  }
  all_.advance();
}

asio::awaitable<void> model_queue::ticket::wait(time_point deadline) {
  co_await settled_.wait(deadline);
  if (failure_)
    std::rethrow_exception(failure_);
  if (!admitted_)
    throw refusal{status::gateway_timeout,
                  "the deadline passed while the request was waiting for its model"};
}

void model_queue::settle(ticket& waiter) {
  line_.remove(&waiter);
  --waiter.wanted_->counts->waiting;
  waiter.settled_.set();
}

void model_queue::advance(const served_model* restored) {
  admit_resident(restored);
  if (!restoring_)
    consider_restore();
  else if (std::ranges::count(line_, restoring_->target, &ticket::wanted_) == 0)
    restoring_->stop.request_stop();
}

void model_queue::admit_resident(const served_model* restored) {
  for (auto next = line_.begin(); next != line_.end();) {
    if (next != line_.begin() && line_.front()->overtaken_ >= max_overtaking_)
      return;
    ticket& waiter = **next;
    if (waiter.wanted_.get() != restored && !can_admit(*waiter.wanted_)) {
      ++next;
      continue;
    }
    for (auto earlier = line_.begin(); earlier != next; ++earlier)
      most_overtaken_ = std::max(most_overtaken_, ++(*earlier)->overtaken_);
    ++next;
    ++busy_[waiter.wanted_.get()];
    ++admitted_;
    waiter.admitted_ = true;
    settle(waiter);
  }
}

bool model_queue::can_admit(const served_model& wanted) const {
  return busy_.contains(&wanted) || (missing_bytes(wanted) == 0 && fits_beside_busy(wanted));
}

bool model_queue::fits_beside_busy(const served_model& wanted) const {
  std::size_t bytes = wanted.engine->weights().evictable_bytes;
  for (const auto& [each, requests] : busy_)
    bytes += each->engine->weights().evictable_bytes;
  if (restoring_ && restoring_->target.get() != &wanted)
    bytes += restoring_->target->engine->weights().evictable_bytes;
  return bytes <= room_.capacity();
}

/// The earliest, among equals.
const std::shared_ptr<served_model>& model_queue::most_wanted() const {
  std::map<const served_model*, std::size_t> waiters;
  for (const ticket* each : line_)
    ++waiters[each->wanted_.get()];
  const auto company = [&](const ticket* each) { return waiters.at(each->wanted_.get()); };
  return std::ranges::max(line_, {}, company)->wanted_;
}

/// A restore that evicts is put off while the streams have other work, since the longer it waits
/// the more requests it serves. Halfway to the bound it is put off no more, so that the others
/// seldom have to stop for it.
void model_queue::consider_restore() {
  if (line_.empty())
    return;
  const ticket& first = *line_.front();
  const bool is_due = std::max<std::uint64_t>(finished_ - first.finished_before_,
                                              first.overtaken_) >= max_overtaking_ / 2;
  const std::shared_ptr<served_model>& target = is_due ? first.wanted_ : most_wanted();
  if (!fits_beside_busy(*target))
    return;
  if (!is_due && admitted_ >= streams_) {
    const troupe::device_stats now = device_.stats();
    if (now.live_bytes + now.promised_bytes + missing_bytes(*target) > now.limit_bytes)
      return;
  }
  restoring_.emplace(restore{target});
  asio::co_spawn(loop_, run_restore(), must_succeed);
}

asio::awaitable<void> model_queue::run_restore() {
  const std::shared_ptr<served_model> target = restoring_->target;
  const std::stop_token stop = restoring_->stop.get_token();
  bool restored = false;
  try {
    working_set::claim room{room_, 0, target->engine.get()};
    co_await room.wait(stop);
    if (!stop.stop_requested() && missing_bytes(*target) != 0) {
      ++target->counts->restores;
      troupe::future<void> done = target->engine->weights().region.restore({.stop = &stop});
      co_await troupe::async(std::move(done), asio::use_awaitable);
      restored = true;
    }
  } catch (...) {
    // Once it has been cancelled, any waiters are newcomers, who get a restore of their own.
    for (ticket* each : std::list{line_})
      if (each->wanted_ == target && !stop.stop_requested()) {
        each->failure_ = std::current_exception();
        settle(*each);
      }
  }
  restoring_.reset();
  advance(restored ? target.get() : nullptr);
}

} // namespace serve
