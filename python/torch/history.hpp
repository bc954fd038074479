#pragma once

#include "c10_names.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace troupe_torch {

/// What `torch.cuda.memory._record_memory_history` keeps of the tensors outside pools. It lives
/// here and not in troupe's recorder, because only PyTorch can gather Python's stacks.
///
/// Thread-safe. While it is off, `is_on` is all that an allocation calls.
class history {
public:
  using stack = std::shared_ptr<c10::GatheredContext>;

  /// Takes the arguments of `recordHistory`.
  void configure(bool on, caching::CreateContextFn gather, std::size_t most_entries,
                 caching::RecordContext when, bool clear, const std::vector<std::string>& skipped);

  [[nodiscard]] bool is_on() const noexcept { return on_.load(std::memory_order_relaxed); }

  /// Records an allocation, a free or a shortage. It may take Python's lock, and so holds no other
  /// meanwhile.
  void record(TraceEntry::Action action, DeviceIndex gpu, const void* pointer, std::size_t bytes,
              void* stream, const std::string* annotation = nullptr);

  /// Records how a GPU's segments differ from the last that it was given.
  void record_segments(DeviceIndex gpu, const std::vector<SegmentInfo>& now, bool is_baseline);

  /// Where a live tensor was allocated, if that was recorded.
  [[nodiscard]] stack stack_of(const void* pointer);

  /// Merges a GPU's entries into those of the pools, by time.
  void merge_into(DeviceIndex gpu, std::vector<TraceEntry>& entries);

  /// The graphs that `torch.compile` is in on this thread, innermost last.
  static inline thread_local std::vector<std::string> compile_contexts;
  static inline thread_local std::string user_metadata;

private:
  struct timeline {
    std::deque<TraceEntry> entries;
    std::vector<SegmentInfo> segments; ///< Without their blocks.
  };

  void append(TraceEntry entry);

  std::atomic<bool> on_{false};
  std::atomic<caching::CreateContextFn> gather_{nullptr};
  std::atomic<caching::RecordContext> when_{caching::RecordContext::NEVER};

  std::mutex mutex_;
  std::size_t most_entries_ = 1;
  std::set<TraceEntry::Action> skipped_;
  std::map<DeviceIndex, timeline> timelines_;
  std::unordered_map<const void*, stack> stacks_;
};

} // namespace troupe_torch
