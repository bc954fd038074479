#include "history.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>

namespace troupe_torch {
namespace {

using caching::RecordContext;

/// Calls `fn(address, bytes, segment)` for each stretch of `these` that none of `those` covers.
/// Both are in the order of their addresses.
template <class Fn>
void for_each_uncovered(const std::vector<SegmentInfo>& these,
                        const std::vector<SegmentInfo>& those, Fn fn) {
  const auto end_of = [](const SegmentInfo& each) { return each.address + each.total_size; };
  for (const SegmentInfo& each : these) {
    std::size_t at = each.address;
    for (auto cover = std::ranges::upper_bound(those, at, {}, end_of);
         cover != those.end() && cover->address < end_of(each); at = end_of(*cover++))
      if (at < cover->address)
        fn(at, cover->address - at, each);
    if (at < end_of(each))
      fn(at, end_of(each) - at, each);
  }
}

} // namespace

void history::configure(bool on, caching::CreateContextFn gather, std::size_t most_entries,
                        RecordContext when, bool clear, const std::vector<std::string>& skipped) {
  const std::lock_guard held{mutex_};
  skipped_.clear();
  for (const std::string& name : skipped)
    skipped_.insert(c10::CachingDeviceAllocator::parseTraceEntryAction(name));
  most_entries_ = std::max<std::size_t>(most_entries, 1);
  gather_ = gather;
  when_ = on && gather != nullptr ? when : RecordContext::NEVER;
  on_ = on;
  if (!on || clear)
    for (auto& [gpu, each] : timelines_)
      each.entries.clear();
  if (!on)
    stacks_.clear();
}

void history::record(TraceEntry::Action action, DeviceIndex gpu, const void* pointer,
                     std::size_t bytes, void* stream, const std::string* annotation) {
  const bool is_free = action == TraceEntry::FREE_REQUESTED;
  const RecordContext when = when_;
  const caching::CreateContextFn gather = gather_;
  const bool wanted = when >= (is_free ? RecordContext::ALL : RecordContext::STATE);
  stack here = wanted && gather != nullptr ? gather() : nullptr;

  const std::lock_guard held{mutex_};
  if (!on_)
    return;
  if (action == TraceEntry::ALLOC && here)
    stacks_[pointer] = here;
  if (is_free)
    if (auto allocated = stacks_.extract(pointer); allocated && !here)
      here = std::move(allocated.mapped());

  TraceEntry entry{action,
                   gpu,
                   reinterpret_cast<std::size_t>(pointer),
                   bytes,
                   stream,
                   no_pool,
                   0,
                   when >= RecordContext::ALLOC ? std::move(here) : nullptr,
                   compile_contexts.empty() ? "N/A" : compile_contexts.back(),
                   annotation != nullptr ? *annotation : user_metadata};
  append(entry);
  if (is_free) { // troupe does not say when the recorded streams are through.
    entry.action_ = TraceEntry::FREE_COMPLETED;
    append(std::move(entry));
  }
}

void history::record_segments(DeviceIndex gpu, const std::vector<SegmentInfo>& now,
                              bool is_baseline) {
  const std::lock_guard held{mutex_};
  std::vector<SegmentInfo>& before = timelines_[gpu].segments;
  const auto record_as = [&](TraceEntry::Action of_pages, TraceEntry::Action of_segment) {
    return [=, this](std::size_t address, std::size_t bytes, const SegmentInfo& in) {
      append(
          {in.is_expandable ? of_pages : of_segment, gpu, address, bytes, in.stream, no_pool, 0});
    };
  };
  if (!is_baseline) {
    for_each_uncovered(before, now, record_as(TraceEntry::SEGMENT_UNMAP, TraceEntry::SEGMENT_FREE));
    for_each_uncovered(now, before, record_as(TraceEntry::SEGMENT_MAP, TraceEntry::SEGMENT_ALLOC));
  }
  before = now;
  for (SegmentInfo& each : before)
    each.blocks = {};
}

history::stack history::stack_of(const void* pointer) {
  const std::lock_guard held{mutex_};
  const auto found = stacks_.find(pointer);
  return found != stacks_.end() ? found->second : nullptr;
}

void history::merge_into(DeviceIndex gpu, std::vector<TraceEntry>& entries) {
  const std::lock_guard held{mutex_};

  // The mark of this snapshot stays last, although its time comes from another clock.
  const bool marked = !entries.empty() && entries.back().action_ == TraceEntry::SNAPSHOT;
  const auto mark = entries.end() - (marked ? 1 : 0);
  const auto time_of = [](const TraceEntry& each) { return each.time_.t_; };
  const std::deque<TraceEntry>& own = timelines_[gpu].entries;
  std::vector<TraceEntry> merged;
  std::ranges::merge(own.begin(), own.end(), entries.begin(), mark, std::back_inserter(merged), {},
                     time_of, time_of);
  merged.insert(merged.end(), mark, entries.end());
  entries.assign(merged.end() - static_cast<std::ptrdiff_t>(std::min(merged.size(), most_entries_)),
                 merged.end());
}

void history::append(TraceEntry entry) {
  if (skipped_.contains(entry.action_))
    return;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  entry.time_.t_ = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  std::deque<TraceEntry>& entries = timelines_[entry.device_].entries;
  entries.push_back(std::move(entry));
  while (entries.size() > most_entries_)
    entries.pop_front();
}

} // namespace troupe_torch
