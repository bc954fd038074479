#pragma once

#include "actors/order/command_id.hpp"
#include "actors/order/event_ring.hpp"
#include "actors/sync/progress.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace troupe::detail {

/// How far one stream has come: its commands are submitted, then issued to the device, then
/// finished, each in the order of their numbers. It lasts as long as the runtime's state and passes
/// from a drained stream to a new one with its numbering intact, so a command's id never goes
/// stale.
///
/// Callers raise `submitted` by taking tickets, whoever has the stream's turn raises `issued`, and
/// a watcher raises `finished`. Any thread may read them. Each only rises, and none passes the one
/// before it, so what a reader has once seen of a command stays true.
class timeline {
public:
  struct ticket {
    enum { granted, full, closed } verdict;
    std::uint64_t number;
  };

  static constexpr std::size_t any_backlog = UINT32_MAX;

  /// Timelines with the same `event_domain`, if they have one, can wait for each other's events.
  explicit timeline(stream_state* stream, std::optional<place> event_domain = {})
      : stream(stream), event_domain_(event_domain) {}

  /// Numbers a command, which must then be sent.
  ticket take_ticket(std::size_t max_backlog) noexcept;

  /// Takes that very ticket, unless it is taken or the timeline has closed.
  [[nodiscard]] bool take_ticket_number(std::uint64_t number) noexcept {
    std::uint64_t last = number - 1;
    return tickets_ == last && tickets_.compare_exchange_strong(last, number);
  }

  [[nodiscard]] std::uint64_t submitted() const noexcept { return tickets_.load() & number_mask; }

  /// Refuses further tickets, and returns the last number.
  std::uint64_t close() noexcept { return tickets_.fetch_or(closed_bit) & number_mask; }
  [[nodiscard]] bool is_closed() const noexcept { return (tickets_ & closed_bit) != 0; }

  /// True for only one caller in each generation, and only if it has closed after command `last`.
  [[nodiscard]] bool retire_after(std::uint64_t last) noexcept {
    std::uint64_t closed = last | closed_bit;
    return tickets_ == closed && tickets_.compare_exchange_strong(closed, closed | retired_bit);
  }

  /// Passes it on to the next stream. For the device actor.
  void reopen() noexcept {
    ++generation_;
    tickets_.fetch_and(number_mask);
  }

  /// How many streams have had it.
  [[nodiscard]] std::uint32_t generation() const noexcept { return generation_; }

  [[nodiscard]] bool shares_events_with(const timeline& other) const noexcept {
    return event_domain_ && event_domain_ == other.event_domain_;
  }

  /// Makes room, so that `note_wait` cannot fail.
  void reserve_wait(timeline* other);

  /// Remembers that this timeline's command `number` waits for `other`.
  void note_wait(std::uint64_t number, command_id other);

  /// The number of a command on this timeline that is, or comes after, `other`; zero if none does.
  [[nodiscard]] std::uint64_t follower_of(command_id other) const noexcept;

  stream_state* const stream;

  // The stream's actor, its watcher and its callers each write to cache lines of their own.
  alignas(64) progress issued;
  alignas(64) progress finished;
  progress finishing; ///< Raised just before, for what must be done by the time that is seen.
  alignas(64) event_ring events{finished};

private:
  static constexpr std::uint64_t closed_bit = std::uint64_t{1} << 63;
  static constexpr std::uint64_t retired_bit = std::uint64_t{1} << 62;
  static constexpr std::uint64_t number_mask = retired_bit - 1;

  alignas(64) std::optional<place> event_domain_;
  std::atomic<std::uint32_t> generation_{0};
  std::atomic<std::uint64_t> tickets_{0};
  vector_clock waited_for_; // The last command of each other timeline that this one waits for,
  vector_clock waited_at_;  // and the last of its own that has such a wait.
};

inline bool has_finished(command_id command) noexcept {
  return command.number == 0 || command.timeline->finished.reached(command.number);
}

inline bool have_finished(const vector_clock& commands) noexcept {
  bool all = true;
  commands.for_each([&](command_id each) { all = all && has_finished(each); });
  return all;
}

/// Blocks until `counter` has reached `number`. For a task's body or a blocking call, not for an
/// actor that others ask.
void await(progress& counter, std::uint64_t number) noexcept;

/// Runs `reaction` once all of `commands` have finished, as `progress::when` does.
template <class Fn>
void when_finished(std::vector<command_id> commands, Fn reaction,
                   const std::shared_ptr<const future_core>& answered = nullptr) noexcept {
  while (!commands.empty() && has_finished(commands.back()))
    commands.pop_back();
  if (commands.empty()) {
    reaction();
    return;
  }

  const command_id next = commands.back();
  next.timeline->finished.when(
      next.number,
      [rest = std::move(commands), reaction = std::move(reaction), answered]() mutable {
        when_finished(std::move(rest), std::move(reaction), answered);
      },
      answered);
}

/// Whether all have finished, or are about to be seen to.
inline bool are_finishing(const std::vector<command_id>& commands) noexcept {
  return std::ranges::all_of(commands, [](command_id each) {
    return each.number == 0 || each.timeline->finishing.reached(each.number);
  });
}

/// Runs `reaction` before anyone can see that all of `commands` have finished, unless they have.
template <class Fn>
void when_finishing(std::vector<command_id> commands, Fn reaction) noexcept {
  while (!commands.empty() && commands.back().number == 0)
    commands.pop_back();
  if (commands.empty())
    return reaction();
  const command_id next = commands.back();
  commands.pop_back();
  next.timeline->finishing.when(
      next.number, [rest = std::move(commands), reaction = std::move(reaction)]() mutable {
        when_finishing(std::move(rest), std::move(reaction));
      });
}

/// For one command, with nothing that could throw once that has been submitted.
template <class Fn>
void when_finished(command_id command, Fn reaction) noexcept {
  if (has_finished(command))
    reaction();
  else
    command.timeline->finished.when(command.number, std::move(reaction));
}

} // namespace troupe::detail
