#include "runtime/fast_memory/fast_memory.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/fast_memory/fast_region.hpp"
#include "runtime/memory/allocation.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

error still_occupied(const device_state& device) {
  return {errc::would_block, "cannot set fast memory on " + to_string(device.where) +
                                 ": buffers, a run or queued work still hold what the stream had "
                                 "before; try again when they have gone"};
}

/// Has the reaper make `call`, after the jobs that it has now, and waits. With no task running, the
/// stream has closed and this is the reaper.
template <class Fn>
status on_reaper(device_state& device, Fn call) {
  if (running_task == nullptr)
    return call();
  const auto hand_over = [&](promise<status> answer) {
    device.reaper.send(
        reap{[&, answer = std::move(answer)]() mutable { answer.succeed(call()); }, {}});
  };
  return ask<status>(hand_over).get();
}

/// A call for the reaper, since resizing a cache may wait for the whole device.
auto keep_in_cache(stream_state& stream, extent range) {
  return [&device = stream.device, native = stream.facts.native, range] {
    capability::fast_memory* cache = device.driver->fast_memory();
    return cache != nullptr
               ? cache->keep_in_cache(native, range.begin, range.size(), device.fast_bytes())
               : status{};
  };
}

/// Without the cache's help a region is slower, but still right, so a rebind ignores a refusal.
void keep_in_cache_later(stream_state& stream, extent range) {
  stream.device.reaper.send(job{[call = keep_in_cache(stream, range)] { (void)call(); }});
}

void withdraw_from(stream_state& stream) noexcept {
  stream.fast.clear();
  stream.published.fast_bytes.set(0);
}

} // namespace

fast_memory::fast_memory(task& first_user)
    : stream_(&handle_access::state_of(first_user).stream), device_(stream_->device) {}

std::size_t fast_memory::take_from_device(std::size_t bytes, std::size_t library_bytes) {
  if (granted_ == order{bytes, library_bytes} &&
      quota_for(bytes, device_.fast_bytes() - quota_) <= quota_)
    return quota_;
  retire_and_await_free();
  if (bytes == 0)
    return 0;

  try {
    if (claim_quota(bytes) == 0)
      throw error{errc::not_supported, "it has none left"};
    region_ = std::make_shared<fast_region>(
        allocate(quota_), device_.driver->traits().separate_fast_memory, library_bytes);
    if (const status attached = attach(); !attached)
      throw device_.fail(attached, "keeping memory in the cache");
  } catch (const error& why) {
    const bool crowded = why.code() == errc::out_of_memory && !retired_.empty();
    retire();
    if (crowded)
      throw still_occupied(device_);
    if (why.code() == errc::device_lost || why.code() == errc::shut_down)
      throw;
    device_.runtime.log.write(why.code() == errc::not_supported ? log_level::info
                                                                : log_level::warning,
                              fmt::format("no fast memory on {}, so main memory serves: {}",
                                          to_string(device_.where), why.what()));
  }
  if (region_)
    granted_ = order{bytes, library_bytes};
  return quota_;
}

std::size_t fast_memory::take_from_caller(buffer memory, std::size_t library_bytes) {
  retire_and_await_free();
  if (memory.size() == 0)
    return 0;
  if (still_in_use(handle_access::block_of(memory)->memory))
    throw still_occupied(device_);

  quota_ = device_.claim_fast_bytes([&](std::size_t) { return memory.size(); });
  region_ = std::make_shared<fast_region>(std::move(memory), false, library_bytes);
  if (const status attached = attach(); attached.code == status::lost)
    throw device_.fail(attached, "keeping memory in the cache");
  return quota_;
}

void fast_memory::leave() {
  stream_state& old = *std::exchange(stream_, nullptr);
  if (!region_)
    return;
  withdraw_from(old);
  keep_in_cache_later(old, {});
}

void fast_memory::inherit(fast_memory& left) {
  retired_.insert(retired_.end(), left.retired_.begin(), left.retired_.end());
  forget_freed();
  if (!left.region_)
    return;

  if (!region_) {
    region_ = std::move(left.region_);
    quota_ = std::exchange(left.quota_, 0);
    granted_ = left.granted_;
    offer();
  } else {
    retired_.push_back(left.region_->while_in_use());
    if (!device_.driver->traits().separate_fast_memory) // L3 is taken until it is freed.
      device_.return_fast_bytes(std::exchange(left.quota_, 0));
  }
  keep_in_cache_later(*stream_, region_->whole());
}

std::span<std::byte> fast_memory::library_share(const task_state& user) {
  return region_ ? region_->library_share(user) : std::span<std::byte>{};
}

/// In whole pages, and at most what the device's other streams leave.
std::size_t fast_memory::quota_for(std::size_t bytes, std::size_t others_bytes) const noexcept {
  const driver_traits& traits = device_.driver->traits();
  const std::size_t page = traits.fast_page_bytes;
  const std::size_t most = traits.asynchronous ? traits.fast_memory_bytes : traits.memory_bytes;
  const std::size_t left = (most - std::min(most, others_bytes)) / page * page;
  return (std::min(bytes, left) + page - 1) / page * page;
}

std::size_t fast_memory::claim_quota(std::size_t bytes) noexcept {
  return quota_ =
             device_.claim_fast_bytes([&](std::size_t taken) { return quota_for(bytes, taken); });
}

buffer fast_memory::allocate(std::size_t bytes) {
  if (!device_.driver->traits().separate_fast_memory)
    return handle_access::make_buffer(*detail::allocate(*stream_->scratch, bytes));
  return handle_access::make_device(device_).wrap(
      ask_and_wait<take_fast_memory>(device_.reaper, bytes), bytes);
}

bool fast_memory::still_in_use(extent range) const {
  return std::ranges::any_of(retired_, [&](const std::weak_ptr<const extent>& each) {
    const auto old = each.lock();
    return old != nullptr && !old->within(range).empty();
  });
}

void fast_memory::retire() noexcept {
  device_.return_fast_bytes(std::exchange(quota_, 0));
  granted_.reset();
  if (region_) {
    if (stream_ != nullptr)
      detach();
    nofail([this] { retired_.push_back(region_->while_in_use()); });
    region_.reset();
  }
  forget_freed();
}

void fast_memory::forget_freed() noexcept {
  std::erase_if(retired_, [](const auto& each) { return each.expired(); });
}

/// The host may want the L3 next.
void fast_memory::retire_and_await_free() {
  retire();
  if (device_.driver->traits().separate_fast_memory)
    (void)on_reaper(device_, [] { return status{}; });
}

void fast_memory::offer() {
  stream_->fast.offer(region_);
  stream_->published.fast_bytes.set(quota_);
}

status fast_memory::attach() {
  offer();
  return on_reaper(device_, keep_in_cache(*stream_, region_->whole()));
}

void fast_memory::detach() noexcept {
  withdraw_from(*stream_);
  device_.runtime.log.guard("the driver",
                            [this] { (void)on_reaper(device_, keep_in_cache(*stream_, {})); });
}

} // namespace troupe::detail
