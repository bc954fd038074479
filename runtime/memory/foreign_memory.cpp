// Buffers over the host's own memory.

#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"

#include <spdlog/fmt/fmt.h>

#include <limits>

namespace troupe {
namespace {

/// It is its own owner. No heap counts it among the buffers that outlive a shutdown, so it keeps
/// the runtime itself.
struct wrapped_block final : detail::block, detail::block_owner {
  wrapped_block(std::shared_ptr<detail::device_state> on, detail::job on_release)
      : block_owner(*on, detail::memory_kind::main, detail::reuse_rule::once_finished, nullptr),
        kept(std::move(on)), on_release(std::move(on_release)) {
    owner = this;
  }

  // The host's function will often be the driver's free, so it is the reaper that calls it.
  void release(block&) noexcept override {
    const std::unique_ptr<wrapped_block> doomed{this};
    if (!on_release)
      return;
    when_finished(last_uses(*this), [&on = device, hosts = std::move(on_release)]() mutable {
      detail::reaper_message call{std::move(hosts)};
      if (!on.reaper.send(std::move(call)))
        // NOLINTNEXTLINE(bugprone-use-after-move): a refused message is left alone.
        on.runtime.log.guard("a release function", std::get<detail::job>(call));
    });
  }

  std::shared_ptr<detail::device_state> kept;
  detail::job on_release;
};

} // namespace

buffer device::wrap_memory(void* pointer, std::size_t bytes, detail::job on_release) const {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if ((pointer == nullptr && bytes != 0) ||
      bytes > std::numeric_limits<std::uintptr_t>::max() - address)
    throw error{errc::invalid_argument, fmt::format("cannot wrap {} bytes at {} on {}", bytes,
                                                    pointer, to_string(place()))};
  if (state().memory_closed.is_set())
    throw detail::shut_down_error();

  auto* made = new wrapped_block{state_, std::move(on_release)};
  made->base = static_cast<std::byte*>(pointer);
  made->memory = {made->base, made->base + bytes};
  made->purpose = detail::block_purpose::wrapped;
  made->requested_bytes = bytes;
  return detail::handle_access::make_buffer(*made);
}

} // namespace troupe
