#pragma once

#include "tests/model/scene.hpp"

#include <deque>
#include <functional>
#include <stop_token>
#include <variant>

namespace troupe::model {

/// One thread of a program. It takes each step twice: through troupe, and on the shadows, which
/// then say how the step should end. A difference is thrown as a `std::logic_error`.
class player {
public:
  player(scene& shared, std::size_t thread, std::atomic<std::size_t>& position);

  void run();

  /// Drops every buffer, graph, reservation and stream, and whatever its requests are yet granted.
  void release_handles();

  /// Waits for every command and request, and checks how each ended.
  void check_answers();

  /// Fails if a command or a request has no answer yet.
  void expect_answered() const;

private:
  struct promised_command {
    std::size_t position;
    std::uint64_t stream;
    mark done;
    verdict expected;
  };

  struct promised_download {
    std::size_t position;
    future<std::vector<std::uint8_t>> seen;
    std::size_t count;
    image bytes{};
    verdict expected{};
    std::optional<std::uint8_t> forbidden{};
  };

  struct request {
    const step* asked;
    std::variant<future<buffer>, future<std::vector<buffer>>, future<budget>, future<void>>
        answer{};
    tenant charged{};
    std::stop_source stop{};
  };

  struct captured_graph {
    place where{};
    graph handle{};
    std::function<void(void* stream)> hosts_replay{}; ///< Set if the host captured it.
    effect work{};
    access_mode mode{};
    std::shared_ptr<shadow> target{};
    std::shared_ptr<shadow> source{};
  };

  void take(const step& next);

  // In player_memory.cpp.
  void allocate(const step& next);
  void touch_new(const step& next);
  void allocate_planned(const step& next);
  void ask(const step& next);
  void set_limit(const step& next);
  void watch_pressure(const step& next);
  void claim(const step& next);
  void inspect(const step& next);
  void keep(const request& granted, buffer made);
  void keep(const request& granted, std::vector<buffer> made);
  void keep(const request& granted, budget made);
  void check_refusal(const step& asked, const tenant& charged, const error& why) const;
  [[nodiscard]] const tenant* tenant_of(const step& next) const;

  // In player_commands.cpp.
  void transfer(const step& next);
  void download(const step& next);
  void use_lane(const step& next);
  void gather(const step& next);
  void run_task(const step& next);
  void capture(const step& next);
  void launch(const step& next);

  /// The buffer of a slot, or a wrap of its first `bytes` if the step asks for one and may.
  [[nodiscard]] std::shared_ptr<buffer> way_to(const step& next, const slot& reached,
                                               std::size_t bytes) const;

  // In player_isolation.cpp.
  void visit(const step& next);
  void forget(const step& next);

  void expect(const step& next, const mark& done, verdict expected);
  void check(const promised_command& promised) const;
  void sync(const step& next);
  void hold_back(const step& next);
  void overtake(const step& next);
  void reopen(const step& next);

  /// Calls `queue` until the stream has room for what it submits.
  template <class Fn>
  static auto with_room(const stream& on, Fn queue) {
    for (;; on.writable().get()) {
      try {
        return queue();
      } catch (const error& why) {
        if (why.code() != errc::queue_full)
          throw;
      }
    }
  }

  scene& scene_;
  std::size_t thread_;
  std::atomic<std::size_t>& position_;
  std::vector<open_stream> streams_;
  std::vector<slot> slots_;
  std::vector<std::array<tenant, reservations_per_thread>> reservations_; ///< By device.
  future<memory_pressure> pressure_;
  std::vector<memory_plan> plans_; ///< By device, each made on first use.
  std::array<captured_graph, graphs_per_thread> graphs_;
  std::deque<request> requests_;
  std::vector<promised_command> commands_;
  std::vector<promised_download> downloads_;
  const std::shared_ptr<std::atomic<int>> unanswered_ = std::make_shared<std::atomic<int>>(0);
};

/// Describes how a command's end differs from `expected`. `seen` is null for a success.
std::optional<std::string> mismatch(const error* seen, verdict expected);

} // namespace troupe::model
