#include "pools.hpp"

#include <algorithm>

namespace troupe_torch {

void pools::retain(MempoolId_t id, std::shared_ptr<CUDAAllocator> own_source) {
  const std::lock_guard held{mutex_};
  retain_locked(id, std::move(own_source));
}

void pools::begin(MempoolId_t id, filter wants) {
  // A graph opens its pool just before it captures the current stream, and its filter accepts no
  // stream until then. Every other filter accepts this thread's current stream.
  cudaStream_t stream = c10::cuda::getCurrentCUDAStream(index_);
  const bool will_capture = stream != nullptr && !wants(stream) && !is_capturing(stream);
  if (will_capture) // Outside the lock, since it waits for the device.
    check(troupe_before_capture(device_));

  const std::lock_guard held{mutex_};
  forget_ended_captures();
  if (will_capture)
    captures_.push_back({id, stream, std::this_thread::get_id()});
  begin_locked(id, std::move(wants));
}

bool pools::try_begin_for_this_thread(MempoolId_t id) {
  const std::lock_guard held{mutex_};
  if (open_.contains(id) || !spare_.contains(id))
    return false;
  begin_locked(id, [own = std::this_thread::get_id()](cudaStream_t) {
    return std::this_thread::get_id() == own;
  });
  return true;
}

void pools::set_spare(MempoolId_t id, bool on) {
  const std::lock_guard held{mutex_};
  if (on)
    spare_.insert(id);
  else
    spare_.erase(id);
}

std::set<MempoolId_t> pools::spare() {
  const std::lock_guard held{mutex_};
  return spare_;
}

// Beginning takes a reference, but no source. So a first reference is taken for that alone.
void pools::begin_locked(MempoolId_t id, filter wants) {
  retain_locked(id, nullptr);
  native_.beginAllocateToPool(index_, id, wants);
  native_.releasePool(index_, id);
  open_.emplace(id, std::move(wants));
  is_any_open_ = true;
}

void pools::end(MempoolId_t id) {
  const std::lock_guard held{mutex_};
  if (const auto found = open_.find(id); found != open_.end())
    open_.erase(found);
  is_any_open_ = !open_.empty();
  forget_ended_captures(id);
  native_.endAllocateToPool(index_, id);
}

void pools::release(MempoolId_t id) {
  const std::lock_guard held{mutex_};
  native_.releasePool(index_, id);
  if (--references_[id] <= 0)
    references_.erase(id);
}

bool pools::is_capture_open() {
  const std::lock_guard held{mutex_};
  forget_ended_captures();
  return !captures_.empty();
}

bool pools::ask_filters(cudaStream_t stream) {
  const std::lock_guard held{mutex_};
  forget_ended_captures();
  return std::ranges::any_of(open_, [&](const auto& each) { return each.second(stream); });
}

void pools::retain_locked(MempoolId_t id, std::shared_ptr<CUDAAllocator> own_source) {
  if (own_source == nullptr && !references_.contains(id))
    own_source = source_;
  native_.createOrIncrefPool(index_, id, std::move(own_source));
  ++references_[id];
}

// The stream has the last word, because a capture that fails may never end its pool, and one with
// a conditional node ends it midway. Another thread's capture may not have begun yet.
void pools::forget_ended_captures(MempoolId_t ending) {
  for (capture& each : captures_)
    each.seen_to_begin = each.seen_to_begin || is_capturing(each.stream);
  std::erase_if(captures_, [&](const capture& each) {
    const bool has_begun =
        each.seen_to_begin || each.thread == std::this_thread::get_id() || each.id == ending;
    if (!has_begun || is_capturing(each.stream))
      return false;
    check(troupe_after_capture(device_));
    return true;
  });
}

} // namespace troupe_torch
