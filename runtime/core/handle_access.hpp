#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/access.hpp"
#include "troupe/budget.hpp"
#include "troupe/buffer.hpp"
#include "troupe/device.hpp"
#include "troupe/graph.hpp"
#include "troupe/mark.hpp"
#include "troupe/runtime.hpp"
#include "troupe/stream.hpp"

#include <memory>

namespace troupe::detail {

/// Gives up one counted handle. The owner of an adopted stream may well destroy it next, so if this
/// was the last and no work is queued, it waits until the stream's final event has been recorded.
void release_handle(stream_state& stream) noexcept;

/// The way in and out of the public handles.
struct handle_access {
  static buffer make_buffer(block& allocated) noexcept {
    buffer made;
    made.block_ = &allocated;
    return made;
  }

  static device make_device(device_state& state) {
    device made;
    made.state_ = {state.runtime.shared_from_this(), &state};
    return made;
  }

  /// Takes over one counted handle.
  static stream make_stream(stream_state& counted) {
    // The deleter's share keeps the state there for `release`.
    const auto release = [runtime = counted.device.runtime.shared_from_this()](
                             stream_state* state) { release_handle(*state); };
    stream made;
    made.state_ = {&counted, release};
    return made;
  }

  static mark make_mark(runtime_state& runtime, std::shared_ptr<const outcome> result) noexcept {
    mark made;
    made.runtime_ = runtime.shared_from_this();
    made.outcome_ = std::move(result);
    return made;
  }

  static graph_pool make_graph_pool(std::shared_ptr<graph_pool_state> state) noexcept {
    graph_pool made;
    made.state_ = std::move(state);
    return made;
  }

  static graph make_graph(std::shared_ptr<const graph_state> state) noexcept {
    graph made;
    made.state_ = std::move(state);
    return made;
  }

  static region make_region(std::shared_ptr<region_handle> state) noexcept {
    region made;
    made.state_ = std::move(state);
    return made;
  }

  /// The same access, for a command that leaves part of its range as it was.
  static access in_part(access declared) noexcept {
    if (declared.mode_ == access_mode::overwrite)
      declared.mode_ = access_mode::write;
    return declared;
  }

  static block* block_of(const buffer& handle) noexcept { return handle.block_; }

  /// Throws `invalid_argument` if the access has outlived its buffer.
  static block& block_of(const access& declared) {
    if (declared.runtime_->ended.get() != declared.runtimes_ended_ ||
        declared.block_->drops.get() != declared.drops_)
      throw error{errc::invalid_argument, "the buffer of an access has been dropped; make the "
                                          "access when you submit it, or keep the buffer"};
    return *declared.block_;
  }

  static runtime_state& state_of(const runtime& handle) { return handle.state(); }
  static device_state& state_of(const device& handle) { return handle.state(); }
  static stream_state& state_of(const stream& handle) { return handle.state(); }
  static region_handle& state_of(const region& handle) { return handle.state(); }
  static budget_state& state_of(const budget& handle) { return handle.state(); }
  static const auto& share_of(const budget& handle) noexcept { return handle.state_; }
  static task_state& state_of(task& handle) noexcept { return handle.state_; }
  static const auto& state_of(const graph_pool& handle) noexcept { return handle.state_; }
  static const auto& state_of(const graph& handle) noexcept { return handle.state_; }
  static const runtime_state* runtime_of(const mark& handle) noexcept {
    return handle.runtime_.get();
  }
  static const std::shared_ptr<const outcome>& outcome_of(const mark& handle) noexcept {
    return handle.outcome_;
  }
};

} // namespace troupe::detail
