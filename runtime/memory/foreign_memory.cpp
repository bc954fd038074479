#include "runtime/memory/foreign_memory.hpp"

#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"

#include <spdlog/fmt/fmt.h>

#include <limits>

namespace troupe {
namespace {

/// No heap counts it among the buffers that outlive a shutdown, so it keeps the runtime itself.
struct wrapped_block : detail::block {
  std::shared_ptr<detail::device_state> device;
  detail::job on_release;
};

} // namespace

buffer device::wrap_memory(void* pointer, std::size_t bytes, detail::job on_release) const {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if ((pointer == nullptr && bytes != 0) ||
      bytes > std::numeric_limits<std::uintptr_t>::max() - address)
    throw error{errc::invalid_argument, fmt::format("cannot wrap {} bytes at {} on {}", bytes,
                                                    pointer, to_string(place()))};
  if (state().memory_closed)
    throw detail::shut_down_error();

  auto* made = new wrapped_block;
  made->base = static_cast<std::byte*>(pointer);
  made->memory = {made->base, made->base + bytes};
  made->owner = &state_->wrapped;
  made->purpose = detail::block_purpose::wrapped;
  made->requested_bytes = bytes;
  made->device = state_;
  made->on_release = std::move(on_release);
  return detail::handle_access::make_buffer(*made);
}

// The host's function will often be the driver's free, so it is the reaper that calls it.
void detail::unwrap(block& dropped) noexcept {
  const std::unique_ptr<wrapped_block> doomed{static_cast<wrapped_block*>(&dropped)};
  if (!doomed->on_release)
    return;
  when_finished(last_uses(dropped),
                [&device = *doomed->device, release = std::move(doomed->on_release)]() mutable {
                  reaper_message call{std::move(release)};
                  if (!device.reaper.send(std::move(call)))
                    // NOLINTNEXTLINE(bugprone-use-after-move): a refused message is left alone.
                    device.runtime.log.guard("a release function", std::get<job>(call));
                });
}

} // namespace troupe
