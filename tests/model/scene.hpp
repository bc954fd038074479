#pragma once

#include "tests/model/backend.hpp"
#include "tests/model/program.hpp"
#include "tests/model/shadow.hpp"
#include "tests/model/supervisor.hpp"
#include "troupe/troupe.hpp"

#include <array>
#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <mutex>

namespace troupe::model {

/// A buffer beside what it should hold. A graph may keep the shadow when the buffer has gone.
struct slot {
  explicit operator bool() const { return real != nullptr; }

  std::shared_ptr<buffer> real;
  std::shared_ptr<shadow> model;
};

struct open_stream {
  stream handle;
  place where;
  std::uint64_t id = 0;
  bool shared = false; ///< With other threads, whose launches would end up in a host's capture.
};

/// A budget, and the bytes of it that the program's own buffers hold.
struct tenant {
  struct history {
    explicit history(std::size_t limit_bytes) : least_limit_bytes(limit_bytes) {}

    void lower_limit(std::size_t bytes) {
      for (std::size_t seen = least_limit_bytes;
           bytes < seen && !least_limit_bytes.compare_exchange_weak(seen, bytes);) {
      }
    }

    std::atomic<std::size_t> held_bytes = 0;
    std::atomic<std::size_t> least_limit_bytes;
    std::atomic<std::size_t> steps = 0; ///< That have named it.
  };

  tenant() = default;
  tenant(budget made, std::uint8_t mark, std::shared_ptr<history> parent = nullptr)
      : handle(std::move(made)), mark(mark), first_limit_bytes(handle.stats().limit_bytes),
        past(std::make_shared<history>(first_limit_bytes)), parent(std::move(parent)) {}

  /// A budget's limit is never raised above its first.
  [[nodiscard]] std::size_t most_bytes() const {
    return parent ? handle.stats().limit_bytes : first_limit_bytes;
  }

  budget handle;
  std::uint8_t mark = 0;
  std::size_t first_limit_bytes = 0;
  std::shared_ptr<history> past;
  std::shared_ptr<history> parent; ///< Of a reservation's budget.
};

/// The runtime, and what a program's threads share.
class scene {
public:
  scene(const program& plan, supervisor& watch);

  open_stream open(const stream_plan& wanted);

  /// Moves an adopted stream's handle to a new native stream.
  void rebind(open_stream& moved);

  /// Destroys the native streams that troupe is through with. With `all`, waits for every stream.
  void collect_closed_streams(bool all);

  /// Takes over a new buffer, having checked it, the limit and the budget.
  slot track(buffer made, std::size_t bytes, const tenant* charged) const;

  /// Trades a buffer for the one that was last left in that slot.
  void swap(std::size_t index, slot& with);

  /// Fails unless a request for memory may be refused with this code.
  void check_refusal(const error& why, bool charged) const;

  /// Releases the streams, buffers, pools and guaranteed shares that it holds for the threads.
  void release_handles();

  /// Fails unless the devices come to hold nothing, once every handle has gone.
  void expect_empty() const;

  void check_limits() const;

  const program& plan;
  supervisor& watch;
  runtime rt;
  std::vector<device> devices;
  std::vector<std::array<tenant, 2>> budgets; ///< By device: the small one, then the large.
  std::vector<graph_pool> pools;
  std::vector<open_stream> streams;
  std::vector<slot> shared_slots;

  /// Every closure holds a copy, so that one that is never destroyed shows.
  const std::shared_ptr<int> closure_token = std::make_shared<int>();

private:
  struct closing_stream {
    future<void> closed;
    place where;
    void* adopted;
  };

  void watch_closing(open_stream& opened, void* adopted);
  [[nodiscard]] std::string leftovers() const;

  std::mutex mutex_;
  std::uint64_t last_stream_id_ = 0;
  std::list<closing_stream> closing_;
  std::vector<slot> shelf_;
};

} // namespace troupe::model
