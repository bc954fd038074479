#pragma once

#include "tests/model/contest.hpp"
#include "troupe/error.hpp"
#include "troupe/stats.hpp"

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

namespace troupe::model {

/// The model of a contest: who holds what and who waits, from the program's own calls and their
/// answers alone. It says which answers are due, and throws `std::logic_error` at a wrong one.
///
/// It hears of a drop before the call and of a grant after it, so it never counts more than is
/// held. A turn is a round and the answers that are collected after it. Those may have come in any
/// order, and at any time in the turn. What it cannot be sure of for that reason, it lets pass.
/// Single-threaded.
class ledger {
public:
  /// In the order of asking. A block or a reservation has its request's.
  using id = std::size_t;

  enum class wish { block, reservation, growth };

  struct request {
    wish what{};
    std::size_t tenant = none;
    id reservation = none; ///< That it is to be spent from, or is to grow.
    std::size_t bytes = 0; ///< For a growth, the new size.
    int priority = 0;
    bool waits = true;

    // The ledger sets the rest.
    std::size_t turn = 0;
    bool promised = false; ///< Its reservation is sure to have such a block.
    bool may_move = false; ///< Its reservation has been unused, and may need one whole new range.
  };

  struct answer {
    id asked;
    std::error_code refusal;
  };

  struct reservation {
    std::size_t tenant = 0;
    std::size_t bytes = 0;
    int priority = 0;
    std::size_t granted_in = 0;
    std::size_t resized_in = 0;
    std::size_t promised_bytes = 0; ///< It is sure to have so many in one piece.
    bool open = true;
    bool fresh = true;      ///< Until a drop or a growth. After that, a promise is for one block.
    bool in_pieces = false; ///< Perhaps, even once nothing is in use.
    bool busy = false;      ///< Queued work may hold a block of it, or hold up its new segment.
    std::size_t spent_in = 0;
    std::size_t wished_bytes = 0; ///< The most that its `claims` were for.
    std::size_t preempted_in = 0; ///< At its present size. Zero if it was not.

    /// The lowest and the highest priority of its growths, if it has had any in this turn.
    std::optional<std::pair<int, int>> claims{};
  };

  /// `paged` is whether the device does map pages.
  ledger(const contest& plan, bool paged, std::function<device_stats()> stats);

  // In ledger.cpp: what the program does.

  /// `alone` is whether the round has one call that changes anything.
  void begin_round(bool alone) { alone_ = alone; }
  id ask(request made);
  void drop(id block);
  void end(id reserved);
  void cancelled(id asked);

  /// Whether the size that it would end at is known within this turn.
  [[nodiscard]] bool can_follow_shrinking(id reserved) const {
    return !at(reserved).claims && !(at(reserved).busy && (held_ || is_wanted(reserved)));
  }
  void begin_shrinking(id reserved, std::size_t bytes);
  void shrunk(id reserved, std::size_t from_bytes, std::size_t bytes);

  void set_terms(std::size_t tenant, tenant_terms terms);
  void set_held(bool held);
  void note_work() { idle_ = false; }

  /// All queued work has finished.
  void note_idle();

  /// Takes the answer to a call that does not wait.
  void take(const answer& given);

  /// Takes the futures' answers. @pre Whatever was answered before one of these is among them, or
  /// was taken earlier.
  void take_all(std::span<const answer> given);

  /// @pre The device actor has heard of all that the program has done.
  void next_turn();

  /// Checks word of pressure that came in this turn.
  void take_pressure(std::size_t tenant, std::size_t bytes_short, bool over_budget);

  [[nodiscard]] const request& request_at(id asked) const { return requests_.at(asked); }
  [[nodiscard]] const reservation& at(id reserved) const { return reservations_.at(reserved); }
  [[nodiscard]] bool is_growing(id reserved) const;
  [[nodiscard]] std::size_t unspent_bytes(id reserved) const;
  [[nodiscard]] std::size_t used_bytes(std::size_t tenant) const {
    return used_by(tenant, bound::least);
  }
  [[nodiscard]] std::string describe() const;

  // In ledger_progress.cpp.

  /// Why some request must be answered even if the program does no more, if one must.
  [[nodiscard]] std::optional<std::string> answer_due();

  /// Whether one who asks for word of pressure must get it.
  [[nodiscard]] bool is_pressure_due() const;

private:
  /// `least` is what is surely held. `most` adds the memory that a reservation or a share may keep
  /// beside a block, and `most_now` also what a held stream may keep.
  enum class bound { least, most, most_now };

  struct tenant_entry {
    tenant_terms terms;
    tenant_terms loosest; ///< In this turn.
    std::size_t changed_in = 0;
    std::size_t share_set_in = 0;
    std::size_t freed_in = 0;
  };

  struct block {
    std::size_t tenant;
    id reservation;
    std::size_t bytes;
    std::size_t granted_in;
    bool may_lie_outside = false; ///< Of its reservation's range.
    bool dropped = false;         ///< While a stream was held.
  };

  // In ledger.cpp.

  void note_freed(std::size_t tenant);
  void grant(id number, const request& asked);
  void grow(const request& asked);
  [[nodiscard]] bool is_wanted(id reserved) const;
  [[nodiscard]] bool is_unused(id reserved) const;
  [[nodiscard]] std::size_t spent_from(id reserved, bound kind) const;
  [[nodiscard]] std::size_t used_by(std::size_t tenant, bound kind) const;
  [[nodiscard]] std::size_t committed(bound kind, std::size_t tenant = none,
                                      std::size_t more_bytes = 0) const;
  [[nodiscard]] std::size_t held_beside(std::size_t tenant, bound kind) const;
  [[nodiscard]] static std::string describe(id number, const request& asked);

  // In ledger_progress.cpp.

  [[nodiscard]] static bool is_spending(const request& asked) {
    return asked.what == wish::block && asked.reservation != none;
  }
  [[nodiscard]] static bool share_a_budget(const request& one, const request& other);
  [[nodiscard]] static bool goes_before(id number, const request& one, id other_number,
                                        const request& other);
  [[nodiscard]] std::size_t more_bytes(const request& asked) const;
  [[nodiscard]] std::size_t short_in_budget(const request& asked, bound kind) const;
  [[nodiscard]] std::size_t short_on_device(const request& asked, bound kind) const;
  [[nodiscard]] bool surely_fits(const request& asked, bound kind) const;
  [[nodiscard]] bool may_be_held_back(id number, const request& asked) const;
  [[nodiscard]] std::size_t granted_since(const request& asked, bool in_its_budget) const;
  [[nodiscard]] bool is_within_share(std::size_t tenant) const;
  [[nodiscard]] bool is_deadlocked(std::size_t scope) const;

  // In ledger_checks.cpp.

  void check_grant(id number, const request& granted) const;
  void check_order(id number, const request& granted) const;
  void check_refusal(id number, const request& refused, std::error_code why) const;
  void check_victim(id number, const request& growth) const;

  const contest& plan_;
  bool paged_;
  std::function<device_stats()> stats_;
  std::vector<tenant_entry> tenants_;
  std::map<id, request> requests_; ///< Those with no answer yet.
  std::map<id, reservation> reservations_;
  std::map<id, block> blocks_;
  std::map<std::size_t, std::size_t> wanted_in_; ///< By tenant, the last turn with a request.
  std::set<id> outwaiting_; ///< The requests that it has expected a waiter to give way to.
  id next_id_ = 0;
  std::size_t turn_ = 1;
  std::size_t freed_in_ = 0;
  std::size_t held_in_ = 0;
  std::size_t pressure_in_ = 0;
  bool alone_ = false;
  bool held_ = false;
  bool idle_ = true;
};

} // namespace troupe::model
