#include "troupe/detail/future_state.hpp"

#include "actors/mail/address.hpp"
#include "actors/sync/flag.hpp"
#include "actors/sync/nofail.hpp"
#include "base/log.hpp"

#include <cstdio>

namespace troupe::detail {
namespace {

constexpr unsigned claimed = 1;    // Someone has won the right to complete it.
constexpr unsigned completed = 2;  // The value or the error is in place.
constexpr unsigned continued = 4;  // The continuation is in place.
constexpr unsigned queued = 8;     // It holds a place that others may be waiting behind.
constexpr unsigned abandoned = 16; // Its owner has dropped it.

} // namespace

void future_core::before_answering(callable<bool> leave) noexcept {
  leave_ = std::move(leave);
  flags_ |= queued;
}

bool future_core::succeed() noexcept {
  return complete(nullptr);
}

bool future_core::fail(const error& why) noexcept {
  return complete(&why);
}

bool future_core::fail(const error& why, std::shared_ptr<flag> read) noexcept {
  return complete(&why, std::move(read));
}

bool future_core::cancel() noexcept {
  return !decided() && fail(nofail([] {
    return error{errc::cancelled, "the wait was cancelled"};
  }));
}

void future_core::abandon() noexcept {
  if (!decided() && (flags_.fetch_or(abandoned) & queued) != 0)
    cancel();
}

bool future_core::is_unwanted() const noexcept {
  return decided() || (flags_ & (abandoned | continued)) == abandoned;
}

bool future_core::decided() const noexcept {
  return (flags_ & claimed) != 0;
}

bool future_core::ready() const noexcept {
  return (flags_.load(std::memory_order_acquire) & completed) != 0;
}

const error* future_core::failure() const noexcept {
  if (!ready() || !failure_)
    return nullptr;
  if (read_)
    read_->set();
  return &*failure_;
}

void future_core::wait() const {
  if (!ready() && runner_ && runner_->is_inherited())
    throw inherited_error();
  if (!ready() && must_not_wait())
    throw error{errc::would_block,
                "a task or a continuation must not wait for a future, whose answer could be queued "
                "behind it; use then, or declare the buffer as an access"};
  await_answer();
}

void future_core::await_answer() const noexcept {
  for (unsigned flags = flags_; (flags & completed) == 0; flags = flags_)
    flags_.wait(flags);
}

bool future_core::has_continuation() const noexcept {
  return (flags_ & continued) != 0;
}

void future_core::then(job continuation) noexcept {
  if (runner_ && runner_->is_inherited())
    fail(nofail(inherited_error));
  continuation_ = std::move(continuation);
  if ((flags_.fetch_or(continued) & completed) != 0)
    run_continuation();
}

bool future_core::complete(const error* why, std::shared_ptr<flag> read) noexcept {
  if ((flags_.fetch_or(claimed) & claimed) != 0)
    return false;
  if (why != nullptr)
    failure_.emplace(*why);
  read_ = std::move(read);
  if (leave_)
    std::exchange(leave_, {})(why != nullptr && why->code() == errc::cancelled);
  const unsigned before = flags_.fetch_or(completed);
  flags_.notify_all();
  if ((before & continued) != 0)
    run_continuation();
  return true;
}

void future_core::run_continuation() noexcept {
  job continuation = std::move(continuation_);
  if (runner_ && runner_->send(std::move(continuation)))
    return;
  try {
    continuation(); // NOLINT(bugprone-use-after-move): a refused message is left alone.
  } catch (...) {
    // There is no runtime any more, and so no log.
    std::fprintf(stderr, "troupe: a continuation threw: %s\n",
                 describe(std::current_exception()).c_str());
  }
}

} // namespace troupe::detail
