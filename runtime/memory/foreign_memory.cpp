// Buffers over the host's own memory.

#include "actors/heap/aliases.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>

namespace troupe {
namespace {

/// It is its own owner. No heap counts it among the buffers that outlive a shutdown, so it keeps
/// the runtime itself.
struct wrapped_block final : detail::block, detail::block_owner {
  explicit wrapped_block(std::shared_ptr<detail::device_state> on)
      : block_owner(*on, detail::memory_kind::main, detail::reuse_rule::once_finished, nullptr),
        kept(std::move(on)) {
    owner = this;
  }

  // The host's function will often be the driver's free, so it is the reaper that calls it.
  void release(block&) noexcept override {
    const auto last_share = std::move(self);
    const auto runtime = std::move(kept);
    writer.reset();
    others.writes.clear();
    others.buffers.clear(); // Their histories have its work, and they may be going too.
    std::vector<command_id> uses = last_uses(*this);
    note_users(*this, uses);

    when_finished(std::move(uses), [done = last_share] {
      detail::device_state& on = done->device;
      done->others.listing.reset();
      if (!done->on_release)
        return;
      detail::reaper_message call{std::exchange(done->on_release, {})};
      if (!on.reaper.send(std::move(call)))
        // NOLINTNEXTLINE(bugprone-use-after-move): a refused message is left alone.
        on.runtime.log.guard("a release function", std::get<detail::job>(call));
    });
  }

  [[nodiscard]] std::shared_ptr<const void> share_record() const noexcept override { return self; }

  detail::aliases others;
  detail::job on_release;

  // Its buffer's shares.
  std::shared_ptr<wrapped_block> self;
  std::shared_ptr<detail::device_state> kept;
};

/// One wrap's place in the device actor's table.
class listing {
public:
  listing(detail::device_state& on, detail::extent memory) noexcept : on_(on), memory_(memory) {}
  listing(const listing&) = delete;
  listing& operator=(const listing&) = delete;
  ~listing() { on_.actor.send(detail::unwrap_range{memory_}); }

private:
  detail::device_state& on_;
  detail::extent memory_;
};

detail::aliases find_aliases(detail::device_state& on, detail::extent memory) {
  std::vector<detail::aliases::owner> pinned;
  if (on.where.on_host())
    on.runtime.devices.for_each([&](detail::device_state& gpu) {
      if (&gpu != &on && gpu.is_open.is_set() && gpu.pinned_memory.reserved_bytes() != 0)
        std::ranges::copy(
            detail::ask_and_wait<detail::wrap_range>(gpu.actor, memory, false).buffers,
            std::back_inserter(pinned));
    });
  detail::aliases found = detail::ask_and_wait<detail::wrap_range>(on.actor, memory, true);
  found.listing = detail::nofail([&] { return std::make_shared<listing>(on, memory); });
  detail::nofail([&] { found.buffers.insert(found.buffers.end(), pinned.begin(), pinned.end()); });
  return found;
}

} // namespace

buffer device::wrap_memory(void* pointer, std::size_t bytes, detail::job on_release) const {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if ((pointer == nullptr && bytes != 0) ||
      bytes > std::numeric_limits<std::uintptr_t>::max() - address)
    throw error{errc::invalid_argument, fmt::format("cannot wrap {} bytes at {} on {}", bytes,
                                                    pointer, to_string(place()))};
  if (state().memory_closed.is_set())
    throw detail::shut_down_error();

  const auto made = std::make_shared<wrapped_block>(state_);
  made->base = static_cast<std::byte*>(pointer);
  made->memory = {made->base, made->base + bytes};
  made->purpose = detail::block_purpose::wrapped;
  made->requested_bytes = bytes;
  if (bytes != 0) {
    made->others = find_aliases(state(), made->memory);
    made->aliases = &made->others;
  }
  made->on_release = std::move(on_release);
  made->self = made;
  return detail::handle_access::make_buffer(*made);
}

} // namespace troupe
