#pragma once

#include "tools/serve/served_model.hpp"
#include "tools/serve/working_set.hpp"

#include <asio/any_io_executor.hpp>

#include <list>
#include <optional>

namespace serve {

/// Lets a request on to its tenant's queue once its model is in memory, so that no stream stands
/// idle behind a restore. Requests for a model that is out gather here, and one restore then serves
/// them all. For the event loop's thread.
///
/// No request is admitted after more than `max_overtaking` that came later.
class model_queue {
public:
  model_queue(asio::any_io_executor loop, troupe::device device, working_set& room,
              std::size_t streams, std::size_t max_overtaking)
      : loop_(std::move(loop)), device_(std::move(device)), room_(room), streams_(streams),
        max_overtaking_(max_overtaking) {}

  /// One request, from when it joins the line until it has been answered or withdrawn.
  class ticket {
  public:
    ticket(model_queue& all, std::shared_ptr<served_model> wanted);
    ticket(const ticket&) = delete;
    ticket& operator=(const ticket&) = delete;
    ~ticket();

    /// Throws a `refusal` at the deadline or if the coroutine is cancelled, or why a restore
    /// failed.
    asio::awaitable<void> wait(time_point deadline);

  private:
    friend model_queue;

    model_queue& all_;
    std::shared_ptr<served_model> wanted_;
    std::uint64_t finished_before_; ///< The queue's count when it joined.
    std::size_t overtaken_ = 0;
    bool admitted_ = false;
    std::exception_ptr failure_;
    event settled_;
  };

  [[nodiscard]] bool is_restoring() const { return restoring_.has_value(); }
  [[nodiscard]] std::size_t most_overtaken() const { return most_overtaken_; }

private:
  struct restore {
    std::shared_ptr<served_model> target;
    std::stop_source stop{};
  };

  /// `restored` counts as resident whatever has happened to it since, or nothing might ever run.
  void advance(const served_model* restored = nullptr);
  void admit_resident(const served_model* restored);
  void settle(ticket& waiter);
  void consider_restore();
  asio::awaitable<void> run_restore();

  [[nodiscard]] bool can_admit(const served_model& wanted) const;
  [[nodiscard]] bool fits_beside_busy(const served_model& wanted) const;
  [[nodiscard]] const std::shared_ptr<served_model>& most_wanted() const;

  asio::any_io_executor loop_;
  troupe::device device_;
  working_set& room_;
  std::size_t streams_;
  std::size_t max_overtaking_;

  std::list<ticket*> line_; ///< The first has been overtaken most, and has waited longest.
  std::map<const served_model*, std::size_t> busy_; ///< How many admitted requests each has.
  std::size_t admitted_ = 0;
  std::uint64_t finished_ = 0;
  std::size_t most_overtaken_ = 0;
  std::optional<restore> restoring_;
};

} // namespace serve
