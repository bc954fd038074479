// The public calls that change and reach a stream's fast memory.

#include "troupe/stream.hpp"

#include "runtime/commands/submission.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/fast_memory/fast_memory.hpp"
#include "runtime/fast_memory/fast_region.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe {
namespace {

using detail::command_id;
using detail::fast_memory;
using detail::handle_access;
using detail::stream_state;

void check_share(std::size_t bytes, const fast_memory_options& options) {
  if (bytes != 0 && options.library_bytes > bytes)
    throw error{errc::invalid_argument,
                fmt::format("cannot leave {} bytes of fast memory to libraries out of {}",
                            options.library_bytes, bytes)};
}

/// Waits until nothing that came before the running task can touch the old memory or the new.
void drain(const detail::task_state& task, std::vector<command_id> uses) {
  stream_state& stream = task.stream;
  uses.push_back({&stream.timeline, task.work.result->command.number - 1});
  uses.insert(uses.end(), task.work.waits.begin(), task.work.waits.end());
  for (const command_id use : uses)
    await(use.timeline->finished, use.number);
  if (!stream.has_host_launches())
    return;
  if (const auto drained = stream.device.driver->wait_for_stream(stream.facts.native); !drained)
    throw stream.device.fail(drained, "setting fast memory");
}

/// Queues `replace(fast_memory&)`, and completes with what that returns or throws.
template <class Fn>
future<std::size_t> change(stream_state& stream, std::span<const access> accesses, Fn replace) {
  std::shared_ptr<void> queued = stream.fast.announce_change();

  // Taken now, since a use that is submitted after the command might be waiting for it.
  std::vector<command_id> old_uses;
  if (const detail::fast_slot::loan old{stream.fast})
    old_uses = old->last_uses();

  const auto granted = std::make_shared<std::variant<std::size_t, error>>();
  auto body = [granted, queued = std::move(queued), old_uses = std::move(old_uses),
               replace = std::move(replace)](task& own) mutable {
    const auto until_done = std::move(queued);
    try {
      drain(handle_access::state_of(own), std::move(old_uses));
      *granted = replace(own.resource<fast_memory>());
      drain(handle_access::state_of(own),
            {}); // A heap's block may come with the host's launches on it.
    } catch (const error& why) {
      *granted = why;
    }
  };
  auto made = stream.device.runtime.make_promise<std::size_t>();
  const auto result = handle_access::outcome_of(
      detail::submit(stream, std::move(body), accesses,
                     {.sets_fast_memory = true, .task = {.name = "set fast memory"}}));
  detail::when_finished(
      {result->command}, [result, granted, answer = std::move(made.first)]() mutable {
        const error* why = result->failure.get() ? result->failure.get() : get_if<error>(&*granted);
        if (result->failure.get() != nullptr)
          note_read(*result);
        why != nullptr ? answer.fail(*why) : answer.succeed(get<std::size_t>(*granted));
      });
  return std::move(made.second);
}

} // namespace

future<std::size_t> stream::set_fast_memory(std::size_t bytes, fast_memory_options options) const {
  check_share(bytes, options);
  return change(state(), {}, [=](fast_memory& own) {
    return own.take_from_device(bytes, options.library_bytes);
  });
}

future<std::size_t> stream::set_fast_memory(buffer memory, fast_memory_options options) const {
  const access all = overwrite(memory);
  const detail::block& given = handle_access::block_of(all);
  if (&given.owner->device != &state().device || memory.place().pinned)
    throw error{errc::invalid_argument,
                fmt::format("a buffer on {} cannot be the fast memory of a stream on {}",
                            to_string(memory.place()), to_string(state().device.where))};
  if (given.usage || given.owner->pool != nullptr || given.graphs.is_shared())
    throw error{errc::invalid_argument,
                "a buffer that belongs to a graph or to a planned run cannot be fast memory"};
  if (given.purpose == detail::block_purpose::paged ||
      given.purpose == detail::block_purpose::sparse)
    throw error{errc::invalid_argument,
                "a region's buffer or a sparse buffer cannot be fast memory"};
  check_share(memory.size(), options);
  return change(state(), {&all, 1},
                [options, memory = std::move(memory)](fast_memory& own) mutable {
                  return own.take_from_caller(std::move(memory), options.library_bytes);
                });
}

std::span<std::byte> task::library_memory() const noexcept {
  auto* own = static_cast<fast_memory*>(state_.resources.find(typeid(fast_memory)));
  std::span<std::byte> share;
  if (own != nullptr && state_.capture == nullptr)
    state_.stream.device.runtime.log.guard("clearing a library's fast memory",
                                           [&] { share = own->library_share(state_); });
  return share;
}

} // namespace troupe
