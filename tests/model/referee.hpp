#pragma once

#include "tests/model/ledger.hpp"
#include "tests/model/supervisor.hpp"
#include "tests/support/gate.hpp"
#include "troupe/troupe.hpp"

#include <mutex>
#include <variant>

namespace troupe::model {

/// Plays a contest through troupe, tells the ledger, and waits for what that says is due.
class referee {
public:
  referee(const contest& plan, supervisor& watch);

  void run();

  /// How far it has got. Any thread may ask.
  [[nodiscard]] std::string position() const { return "round " + std::to_string(round_); }

private:
  using id = ledger::id;
  using pending =
      std::variant<future<buffer>, future<std::vector<buffer>>, future<budget>, future<void>>;

  struct held_buffer {
    buffer real;
    std::size_t tenant;
    id reservation;
    buffer companion{}; ///< To the ledger, the two are one block.
  };

  /// What one thread has. Between rounds, the referee's own thread has all of them.
  struct hand {
    std::map<id, held_buffer> buffers;
    std::map<id, budget> reservations;
    std::map<id, pending> requests;
    std::vector<std::pair<std::size_t, future<std::vector<std::uint8_t>>>> seen; ///< By a tenant.
  };

  // In referee.cpp: the rounds, and what must happen between them.

  void play(const round& next);
  void catch_up() const;
  void settle(bool until_idle);
  void await_due(bool exact_stats);
  void await(const std::function<std::optional<std::string>()>& due);
  bool collect();
  void take_pressure();
  [[nodiscard]] std::optional<std::string> wrong_stats() const;
  void wind_up();
  void expect_nothing_left();
  [[noreturn]] void complain(const std::string& what);

  // In referee_moves.cpp.

  void make(hand& own, const move& next);
  void make_in(hand& own, id reserved, const move& next);
  void ask(hand& own, const move& next, ledger::request wanted);
  void allocate(hand& own, const move& next, ledger::request wanted);
  void shrink(hand& own, id reserved, std::size_t by_bytes);
  void empty(hand& own, id reserved);
  void end(hand& own, id reserved);
  void drop(hand& own, id block);
  void cancel(hand& own, id asked);
  void visit(hand& own, held_buffer& at, const stream& on);
  void check_visits(hand& own);
  void set_limit(std::size_t tenant, tenant_terms terms);
  void hold(const move& next);
  void release();
  [[nodiscard]] const budget* payer_of(const hand& own, const ledger::request& wanted) const;

  /// Runs `fn` on the ledger, while no other thread does.
  template <class Fn>
  auto with_ledger(Fn fn) {
    const std::lock_guard held{mutex_};
    return fn(ledger_);
  }

  const contest& plan_;
  supervisor& watch_;
  runtime rt_;
  device device_;
  std::vector<stream> streams_;
  std::vector<budget> tenants_;
  std::vector<hand> hands_;
  future<memory_pressure> pressure_;
  std::optional<testing::gate> held_;
  std::mutex mutex_;
  ledger ledger_;
  std::string last_refusal_;
  std::atomic<std::size_t> round_ = 0;
};

} // namespace troupe::model
