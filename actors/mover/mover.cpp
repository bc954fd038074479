#include "actors/mover/mover.hpp"

#include "actors/mover/source_file.hpp"
#include "actors/shared/runtime_state.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// The device actor pins each piece, at about 0.3 ms for a MiB.
constexpr std::size_t pinned_piece_bytes = std::size_t{16} << 20;

std::size_t bytes_of(const std::vector<interval>& runs) noexcept {
  std::size_t bytes = 0;
  for (const interval run : runs)
    bytes += run.size();
  return bytes;
}

/// Visits the parts of `memory`, each with the offset in the spill file of the run that has it.
template <class Fn>
void for_each_run(extent memory, const std::vector<interval>& runs, Fn visit) {
  for (const interval run : runs) {
    const extent part{memory.begin, memory.begin + std::min(run.size(), memory.size())};
    visit(part, run.begin);
    memory.begin = part.end;
  }
}

/// The file that a buffer comes in from, with null for the spill file, and the offset in it.
std::pair<const source_file*, std::size_t> origin_of(const transfer& in) noexcept {
  if (in.saved.spilled.empty())
    return {in.source.file.get(), in.source.offset};
  return {nullptr, in.saved.spilled.front().begin};
}

/// The error for the exception that is being handled.
error caught_error() noexcept {
  try {
    throw;
  } catch (const error& why) {
    return why;
  } catch (const std::bad_alloc&) {
    return nofail([] { return error{errc::out_of_memory, "the host has no memory left"}; });
  } catch (...) {
    return nofail([] { return error{errc::driver_failed, cause_of_throw("the driver")}; });
  }
}

} // namespace

// The kernel reads ahead only of a reader that goes forwards.
void mover::restore(std::span<transfer> transfers) noexcept {
  std::ranges::sort(transfers, {}, origin_of);
  run(transfers, &mover::restore_one);
}

std::optional<error> mover::clear(std::span<const extent> pages) noexcept {
  std::vector<transfer> zeros;
  for (const extent each : pages)
    nofail([&] { zeros.push_back({.memory = each}); });
  restore(zeros);
  for (const transfer& each : zeros)
    if (each.failure)
      return each.failure;
  return std::nullopt;
}

void mover::save(std::span<transfer> transfers) noexcept {
  run(transfers, &mover::save_one);
  for (transfer& each : transfers)
    if (each.failure)
      discard(std::exchange(each.saved, {}));
}

void mover::discard(const saved_copy& stale) noexcept {
  for (block* each : stale.pinned) {
    device_.paging.host_bytes.subtract(each->memory.size());
    each->owner->release(*each);
  }
  nofail([&] { spill_->free(stale.spilled); });
  device_.paging.spilled_bytes.subtract(bytes_of(stale.spilled));
}

void mover::run(std::span<transfer> transfers, void (mover::*move_one)(transfer&)) noexcept {
  for (transfer& each : transfers) {
    try {
      if (const error* why = device_.lost.get())
        throw *why;
      (this->*move_one)(each);
    } catch (...) {
      each.failure = caught_error();
    }
  }
  try {
    copies_.finish();
  } catch (...) {
    for (transfer& each : transfers)
      each.failure = caught_error();
  }
}

void mover::restore_one(transfer& in) {
  if (in.saved.empty() && in.source.file == nullptr)
    return copies_.fill_with_zeros(in.memory);
  if (in.saved.empty())
    return copies_.upload(in.memory, [&](std::size_t offset, std::span<std::byte> piece) {
      in.source.file->read(in.source.offset + offset, piece);
    });

  std::byte* next = in.memory.begin;
  for (const block* each : in.saved.pinned) {
    copies_.copy(next, each->memory.begin, each->requested_bytes, {side::device, side::host});
    next += each->requested_bytes;
  }
  for_each_run(in.memory, in.saved.spilled, [this](extent part, std::size_t start) {
    copies_.upload(part, [&](std::size_t offset, std::span<std::byte> piece) {
      if (const file& spilled = spill_->contents(); !spilled.read(start + offset, piece))
        throw error{errc::io_failed, spilled.title() + " has been cut short"};
    });
  });
}

void mover::save_one(transfer& out) {
  assert(out.saved.empty() && !out.memory.empty());
  if (take_pinned(out)) {
    const std::byte* next = out.memory.begin;
    for (const block* each : out.saved.pinned) {
      copies_.copy(each->memory.begin, next, each->requested_bytes, {side::host, side::device});
      next += each->requested_bytes;
    }
    return;
  }
  out.saved.spilled = spill_->allocate(out.memory.size());
  device_.paging.spilled_bytes.add(bytes_of(out.saved.spilled));
  for_each_run(out.memory, out.saved.spilled, [this](extent part, std::size_t start) {
    copies_.download(part, [&](std::size_t offset, std::span<std::byte> piece) {
      spill_->contents().write(start + offset, piece);
    });
  });
}

/// For all of it or none.
bool mover::take_pinned(transfer& out) {
  const std::size_t bytes = out.memory.size();
  if (device_.where.on_host() ||
      device_.paging.host_bytes.get() + block_size_for(bytes) > device_.max_saved_bytes)
    return false;
  out.saved.pinned.reserve(bytes / pinned_piece_bytes + 1);
  for (std::size_t done = 0; done < bytes; done += pinned_piece_bytes) {
    block* piece = try_allocate_pinned(device_, std::min(pinned_piece_bytes, bytes - done),
                                       block_purpose::buffer);
    if (piece == nullptr) {
      discard(std::exchange(out.saved, {}));
      return false;
    }
    device_.paging.host_bytes.add(piece->memory.size());
    out.saved.pinned.push_back(piece);
  }
  return true;
}

} // namespace troupe::detail
