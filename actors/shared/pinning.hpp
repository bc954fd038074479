#pragma once

// A command's part in paging, from its submission to its end.

#include "actors/protocol/command.hpp"
#include "actors/protocol/to_pager.hpp"

#include <memory>
#include <stop_token>

namespace troupe::detail {

/// Adds a block to what the command will pin.
void add_page_use(command& work, page_use more, page_demand::kind_type kind);

/// Tells the pagers what a command that has its number is going to need.
void announce_pages(const command& work) noexcept;

/// Pins what the command has declared, unless it is to be skipped. Returns null once it may begin,
/// and otherwise the answer to wait for before calling again.
/// @pre The caller has its turn, and its producers have been issued.
future_core* pin_pages(command& head) noexcept;

/// Pins one more block for a capture that has begun. Blocks, and throws, as an allocation in a
/// region does.
void pin_for_capture(command& capture, region_block& touched);

/// Fails the command if a pager has refused it, and returns whether one has.
bool fail_unless_pinned(const command& head);

/// Says that what a failed command was to write has failed. Calling it again is harmless.
void report_failed_writes(const command& failed) noexcept;

/// Gives up the pins of a demand, and of those on the next devices.
void unpin_pages(page_demand& finished) noexcept;

/// Sends a request. Unless it is a restore, dropping its future withdraws it.
void send_page_request(std::unique_ptr<page_request> request, const std::stop_token& stop) noexcept;

/// Sends one and blocks for the answer. It throws rather than wait for the program to make room.
void pin_now(std::unique_ptr<page_request> request);

/// What the task that this thread is in has pinned of the device, or null.
const page_demand* pins_of_running_task(const device_state& device) noexcept;

} // namespace troupe::detail
