#pragma once

#include "actors/heap/block.hpp"
#include "actors/order/command_id.hpp"
#include "troupe/error.hpp"

#include <cstddef>
#include <cstdint>
#include <variant>

// What the recorder is told. Whatever an event points to lasts as long as the runtime's state, but
// for a budget. Its address only stands for the last `budget_made` that had it.

namespace troupe::detail::event {

/// The text is its name. A reservation has its budget's.
struct budget_made {
  const budget_state* budget;
};

/// Comes before the `allocated` of a block that is charged to a budget.
struct charged {
  const budget_state* budget;
  std::byte* address;
};

// A block's life. The first and the last are recorded by whoever holds its heap.

struct allocated {
  const block_owner* asked_of;
  std::byte* address;
  std::size_t bytes; ///< As requested, here and below.
  block_purpose purpose;
};

struct dropped {
  const block_owner* asked_of;
  std::byte* address;
  std::size_t bytes;
  const stream_state* last_user; ///< Another stream of its device that still uses it, if any does.
};

/// It is on its way to the release actor, or on its way back.
struct pending_changed {
  const block_owner* heap;
  std::ptrdiff_t rounded_bytes;
};

struct returned {
  const block_owner* heap;
  std::byte* address;
};

// The rest of a device's memory.

struct refused {
  const block_owner* asked_of;
  std::size_t bytes;
  errc code;
  const budget_state* budget = nullptr;
};

/// A segment or a run of pages has come from the driver, or is going back.
struct heap_resized {
  const block_owner* heap;
  extent memory;
  bool grew;
};

/// The text says what kind of wait it is, and the same text ends it.
struct wait_began {
  const device_state* device;
  std::uint64_t request;
  std::size_t bytes;
  const budget_state* budget = nullptr;
};

struct wait_ended {
  const device_state* device;
  std::uint64_t request;
};

/// The text is the region's name, and after that who forced it.
struct evicted {
  const device_state* device;
  std::size_t bytes;
  std::size_t name_bytes;
};

/// The live bytes of regions and sparse buffers have changed by so many.
struct pages_resized {
  const device_state* device;
  std::ptrdiff_t bytes;
};

/// A buffer has been loaded or saved. The text is its region's name.
struct paged {
  const device_state* device;
  std::size_t bytes;
  bool in;
};

// Streams and commands.

/// The text is its label.
struct stream_opened {
  stream_state* stream;
};

/// The text is its name. A fence has no such event.
struct submitted {
  command_id command;
};

/// Its turn has come.
struct begun {
  command_id command;
};

struct waits_for {
  command_id command;
  command_id earlier;
};

/// The text is its error, if it failed.
struct finished {
  command_id command;
};

using any = std::variant<budget_made, charged, allocated, dropped, pending_changed, returned,
                         refused, heap_resized, wait_began, wait_ended, evicted, pages_resized,
                         paged, stream_opened, submitted, begun, waits_for, finished>;

} // namespace troupe::detail::event
