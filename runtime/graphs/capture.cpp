#include "runtime/graphs/capture.hpp"

#include "actors/shared/driver_retry.hpp"
#include "actors/shared/pinning.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/device_guard.hpp"
#include "runtime/core/handle_access.hpp"

namespace troupe::detail {
namespace {

/// Destroys `captured`, whatever happens. There may be a graph even if that fails.
status instantiate(device_state& device, native_capture captured, native_graph& graph) {
  capability::graphs& graphs = *device.driver->graphs();
  status result;
  try {
    result = retry_status(device, [&] { return graphs.instantiate(captured, graph); });
  } catch (...) {
    (void)graphs.destroy_capture(captured);
    throw;
  }
  const status destroyed = graphs.destroy_capture(captured);
  return result && destroyed.code == status::lost ? destroyed : result;
}

} // namespace

open_capture* capture_joined_by(const stream_state& stream) {
  const task_state* task = running_task;
  const bool joined = task != nullptr && task->capture != nullptr && &task->stream != &stream &&
                      &task->stream.device == &stream.device &&
                      stream.device.driver->is_capturing(stream.facts.native);
  return joined ? task->capture : nullptr;
}

bool captures_unannounced(stream_state& stream) {
  const std::uint32_t announced = stream.captures_begun.get();
  if ((task_on(stream) == nullptr && !stream.has_host_launches()) || stream.captured.is_open() ||
      stream.device.driver->graphs() == nullptr || stream.is_transient())
    return false;
  const stream_guard here{stream};
  return stream.is_capturing() && stream.captures_begun.get() == announced;
}

void refuse_allocation_outside_pool(stream_state& stream) {
  // Reuse within a pool follows the order of one stream.
  if (capture_joined_by(stream) != nullptr)
    throw error{errc::not_supported, "cannot allocate on a stream that has joined another's "
                                     "capture; allocate on the stream that the capture began on"};
  if (captures_unannounced(stream))
    throw error{errc::not_supported,
                "cannot allocate on " + to_string(stream.device.where) +
                    " while the stream is capturing outside a capture_scope, since the graph "
                    "would not keep the memory; open one before the capture begins"};
}

open_capture::open_capture(task_state& task, graph_state& graph)
    : task_(task), graph_(graph), device_(task.stream.device) {
  // Then nobody waits for one of this stream's events while it captures, which a driver may forbid.
  await(task.stream.timeline.finished, task.work.result->command.number - 1);
  ask_and_wait<capture_begins>(device_.reaper);
  task.stream.captured.reopen();
  task.stream.captures_begun.add(1);
  task.capture = this;

  // The device actor may be asking the driver about this stream. It will not from now on.
  nofail([this] { ask_and_wait<flush>(device_.actor); });
}

open_capture::~open_capture() {
  // Even the host's capture, if an exception has taken the host past its own call.
  if ((capturing_ || !on_actor_thread()) && device_.driver->is_capturing(task_.stream.facts.native))
    end_piece();
  task_.capture = nullptr;
  task_.temporaries.clear();
  task_.outgrown_workspaces.clear();
  for (auto& [born, kept] : born_)
    graph_.add(overwrite(kept));

  nofail([this] { ask_and_wait<flush>(device_.actor); }); // A free may still be in a mailbox.
  task_.stream.captured.close(
      [this](block& dropped) { graph_.add(use(handle_access::make_buffer(dropped))); });
  for (task_body& closure : task_.work.inline_bodies)
    nofail([&] { graph_.closures.push_back(std::move(closure)); });
  device_.reaper.send(capture_ended{});
}

void open_capture::capture(task_body& body) {
  begin_piece();
  task own{task_};
  body(own);
  if (capturing_)
    end_piece();
  if (failure_)
    throw error{*failure_};
  graph_.launchable = true;
}

void open_capture::suspend_for(job fn) {
  const bool ours = capturing_;
  if (ours)
    end_piece();
  else if (device_.driver->is_capturing(task_.stream.facts.native))
    throw error{errc::not_supported, "a library handle or other resource cannot be made inside the "
                                     "host's capture; use it once before the capture begins"};

  // The capture resumes whatever happens, since the task may catch the error and launch more.
  std::exception_ptr thrown;
  task_.capture = nullptr;
  try {
    if (failure_)
      throw error{*failure_};
    fn();
  } catch (...) {
    thrown = std::current_exception();
  }
  task_.capture = this;
  if (ours)
    begin_piece();
  if (thrown)
    std::rethrow_exception(thrown);
}

void open_capture::declare(std::span<const access> accesses) {
  for (const access& each : accesses) {
    block& touched = handle_access::block_of(each);
    if (!born_.contains(&touched))
      graph_.add(each);
    if (touched.purpose == block_purpose::paged) { // The driver may look at its addresses.
      note_users(touched, {&task_.work.result->command, 1});
      pin_for_capture(task_.work, region_block::of(touched));
    }
  }
}

void open_capture::allocated(block& born) {
  born_.emplace(&born, share(born));
}

void open_capture::dropping(block& doomed) noexcept {
  const auto ours = born_.extract(&doomed); // Out of the map before its own drop comes here.
}

void open_capture::begin_piece() {
  const status begun = retry_status(device_, [this] {
    return device_.driver->graphs()->begin_capture(task_.stream.facts.native);
  });
  if (!begun)
    throw error{failure_.emplace(device_.fail(begun, "beginning a capture"))};
  capturing_ = true;
}

void open_capture::end_piece() {
  native_graph piece = nullptr;
  native_capture captured = nullptr;
  status ended = device_.driver->graphs()->end_capture(task_.stream.facts.native, captured);
  capturing_ = !ended;
  if (ended)
    ended = instantiate(device_, captured, piece);
  if (!ended && !failure_)
    failure_ = device_.fail(ended, "ending a capture");
  if (piece != nullptr) {
    device_.reaper.send(keep_graph{piece});
    nofail([&] { graph_.pieces.push_back(piece); });
  }
}

} // namespace troupe::detail
