#include "actors/device/stream_table.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cassert>

namespace troupe::detail {
namespace {

bool is_open_elsewhere(const device_state& asking, native_stream native) {
  bool found = false;
  asking.runtime.devices.for_each([&](const device_state& other) {
    if (&other == &asking || other.where.kind != asking.where.kind)
      return;
    // The count first: a stream that has closed may have passed its handle on.
    other.streams.for_each([&](const stream_state& stream) {
      found = found || (stream.handle_count() != 0 && stream.current_native() == native);
    });
  });
  return found;
}

/// The handle has to do for a stream that was capturing when it was described.
bool may_be_same(const stream_facts& one, const stream_facts& other) noexcept {
  return one.native == other.native && (one.capturing || other.capturing || one.id == other.id);
}

} // namespace

stream_state& stream_table::open(int priority, const std::string& name) {
  check_usable();
  make_room();
  driver& gpu = *device_.driver;
  native_stream native = nullptr;
  if (const status made = gpu.create_stream(std::min(priority, gpu.traits().max_priority), native);
      !made)
    throw device_.fail(made, "making a stream");
  try {
    return start({.native = native, .can_capture = gpu.graphs() != nullptr}, true, name);
  } catch (...) {
    (void)gpu.destroy_stream(native);
    throw;
  }
}

stream_state& stream_table::adopt(native_stream native, bool transient) {
  const auto refuse = [this](errc code, const std::string& reason) {
    throw error{code, "cannot adopt a stream on " + to_string(device_.where) + ": " + reason};
  };
  check_usable();
  if (!device_.driver->traits().asynchronous)
    refuse(errc::not_supported, "it has no native streams");

  stream_facts facts{.native = native, .transient = transient};
  if (stream_state* known = find(native, facts)) {
    known->note_host_launches();
    known->note_adopted_again();
    return *known;
  }
  if (facts.per_thread)
    refuse(errc::invalid_argument, "the per-thread default stream is another one on each thread");
  if (facts.foreign || (facts.may_be_foreign && is_open_elsewhere(device_, facts.native)))
    refuse(errc::invalid_argument, "it belongs to another device, or to a context that is not the "
                                   "device's primary one");
  make_room();

  // Its last user may have gone with commands still queued. Those come first, and they already
  // follow all earlier users' commands.
  command_ptr barrier;
  stream_state*& last = last_adopted_[facts.native];
  if (last != nullptr && may_be_same(last->facts, facts)) {
    barrier = make_command();
    barrier->name = "wait";
    barrier->waits.push_back({&last->timeline, last->timeline.submitted()});
  }
  stream_state& adopted = start(facts, false, fmt::format("adopted {}", facts.native));
  last = &adopted;
  if (barrier && adopted.try_number(*barrier, timeline::any_backlog, /*is_barrier=*/true))
    adopted.send(std::move(barrier));
  return adopted;
}

stream_state* stream_table::find(native_stream native) {
  check_usable();
  stream_facts facts;
  return device_.driver->traits().asynchronous ? find(native, facts) : nullptr;
}

std::vector<command_id> stream_table::pause_adopted() {
  check_usable();
  std::vector<command_id> last;
  last.reserve(running_.size());
  for (stream_state* stream : running_) {
    if (stream->owned)
      continue;
    if (pauses_ == 0)
      stream->pause_issue();
    last.push_back({&stream->timeline, stream->issue_limit()});
  }
  ++pauses_;
  return last;
}

void stream_table::resume_adopted() {
  if (pauses_ == 0) // A shutdown has ended them all.
    return;
  device_.reaper.send(capture_ended{});
  if (--pauses_ == 0)
    for (stream_state* stream : running_)
      if (!stream->owned)
        stream->resume_issue();
}

void stream_table::closed(stream_state& stream) {
  running_.erase(&stream);
  if (const auto last = last_adopted_.find(stream.facts.native);
      last != last_adopted_.end() && last->second == &stream)
    last_adopted_.erase(last);
  nofail([&] { drained_.push_back(&stream); });
  answer_if_all_closed();
}

void stream_table::close_all(promise<void> answer) {
  closing_ = true;
  all_closed_ = std::move(answer);
  while (pauses_ != 0)
    resume_adopted();
  for (stream_state* stream : running_)
    stream->close();
  answer_if_all_closed();
}

void stream_table::check_usable() const {
  if (closing_)
    throw shut_down_error();
  if (const error* why = device_.lost.get())
    throw *why;
}

void stream_table::make_room() {
  const auto is_open = [](const stream_state* stream) { return stream->handle_count() != 0; };
  if (running_.size() >= max_open &&
      std::ranges::count_if(running_, is_open) >= std::ptrdiff_t{max_open})
    throw error{errc::not_supported,
                fmt::format("cannot make a stream on {}: {} are open, which is the most",
                            to_string(device_.where), max_open)};
  if (drained_.empty())
    drained_.push_back(&add_place());
}

stream_state& stream_table::start(const stream_facts& facts, bool owned, const std::string& name) {
  stream_state& stream = *drained_.back();
  stream.facts = facts;
  stream.owned = owned;
  ++opened_;
  stream.label = name.empty() ? fmt::format("number {}", opened_) : fmt::format("\"{}\"", name);
  stream.holds_older_buffers = stream.held_bytes() != 0;
  device_.runtime.record(event::stream_opened{&stream}, stream.label);
  stream.open(start_(stream), /*paused=*/!owned && pauses_ != 0);
  drained_.pop_back();
  nofail([&] { running_.insert(&stream); });
  return stream;
}

/// Fills in `facts` if it finds nothing.
stream_state* stream_table::find(native_stream native, stream_facts& facts) {
  const auto retain_if = [this](auto matches) -> stream_state* {
    for (stream_state* stream : running_)
      if (matches(*stream) && stream->retain(stream->generation()))
        return stream;
    return nullptr;
  };

  // The driver gives the handle of a destroyed stream to a new one, so only its id tells them
  // apart. But troupe's own streams need no such proof, and one that is capturing or transient
  // cannot give it.
  if (stream_state* found = retain_if([&](stream_state& stream) {
        return stream.facts.native == native && (stream.owned || stream.facts.transient ||
                                                 facts.transient || stream.captured.is_open());
      }))
    return found;
  if (facts.transient)
    return nullptr;
  if (const status asked = device_.driver->describe_stream(native, facts); !asked)
    throw device_.fail(asked, "looking up a stream");
  return retain_if([&](const stream_state& stream) { return may_be_same(stream.facts, facts); });
}

stream_state& stream_table::add_place() {
  assert(drained_.empty()); // So every record is running, and this is the next index.
  stream_state& stream = device_.streams.emplace(device_, running_.size());
  const auto add_heap = [&](reuse_rule rule) { // The record is in the list for good.
    return nofail([&] { return &memory_.add_heap(rule, &stream.timeline); });
  };
  if (device_.driver->traits().asynchronous) {
    stream.buffers = add_heap(reuse_rule::in_stream_order);
    stream.scratch = add_heap(reuse_rule::once_issued);
  } else {
    stream.buffers = stream.scratch = add_heap(reuse_rule::once_finished);
  }
  return stream;
}

void stream_table::answer_if_all_closed() {
  if (all_closed_ && running_.empty())
    std::exchange(all_closed_, std::nullopt)->succeed();
}

} // namespace troupe::detail
