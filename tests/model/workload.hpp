#pragma once

#include "tests/model/supervisor.hpp"
#include "troupe/troupe.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

namespace troupe::model {

/// A little of all that troupe asks of a driver, for the fault sweep. An error ends the part that
/// meets it, and the next part begins. Whatever does succeed must be right.
class workload {
public:
  /// It needs two GPUs of a kind.
  workload(place first, place second, config settings, supervisor& watch);

  void run();

  /// Fails unless each device either says that it is lost, or does new work and has kept its
  /// regions.
  void expect_serving_or_lost();

  /// Blocks until a device says that it is lost.
  void await_loss() const { losses_->wait(0); }

  /// Shuts down with work queued and a request waiting, and fails if any future has no answer.
  void shut_down();

  [[nodiscard]] int lost_devices() const { return *losses_; }

  /// Empty if all went well.
  [[nodiscard]] const std::string& first_error() const { return first_error_; }

  /// The part that is running. Any thread may ask.
  [[nodiscard]] const char* part() const { return part_; }

private:
  static constexpr std::size_t small = 4096;

  /// A region's buffer that is known to have been filled.
  struct paged_buffer {
    region home;
    buffer bytes;
    std::uint8_t value;
  };

  void attempt(const char* name, const std::function<void()>& body);
  void open(device& opened, place where);
  void hold_all();
  void expect_contents(const stream& on, const buffer& source, std::uint8_t value);

  /// Keeps a future that must have an answer by the end.
  template <class T>
  void keep(future<T> answer) {
    answered_.emplace_back(
        [kept = std::make_shared<future<T>>(std::move(answer))] { return kept->ready(); });
  }

  void transfer();
  void wait_for_memory();
  void spend_a_budget();
  void grow_a_reservation();
  void replay_a_graph();
  void share_a_stream();
  void copy_to_peer();

  // In workload_paging.cpp.
  void page_regions();
  void commit_pages();

  /// Fails unless the regions still have their bytes, and can be evicted.
  void expect_paged_bytes();

  place first_;
  place second_;
  supervisor& watch_;
  runtime rt_;
  device gpu_;
  device peer_;
  stream io_;
  stream compute_;
  std::vector<paged_buffer> paged_;
  void* native_ = nullptr;
  std::vector<std::function<bool()>> answered_;
  std::string first_error_;
  std::atomic<const char*> part_ = "starting";
  const std::shared_ptr<std::atomic<int>> losses_ = std::make_shared<std::atomic<int>>(0);
};

} // namespace troupe::model
