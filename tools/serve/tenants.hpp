#pragma once

#include "troupe/troupe.hpp"

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace serve {

struct job;
class worker_ticket;

/// Requests that have no answer yet, and the bytes of their bodies or their inputs.
struct load {
  std::size_t requests = 0;
  std::size_t bytes = 0;
};

/// Lives for as long as it has a request, a batch or an answer.
struct tenant {
  troupe::budget budget;
  serve::load load;
  std::size_t answer_bytes = 0;            ///< Not yet written to their clients.
  std::deque<worker_ticket*> worker_queue; ///< Its requests that have or want a worker.

  // The scheduler's.
  std::deque<std::shared_ptr<job>> queue;
  std::size_t batches = 0;
};

/// Lets requests in, or sheds them before any work is spent on them. For the event loop's thread.
class tenants {
public:
  /// Each tenant may use `budget_bytes` of the device.
  tenants(troupe::device device, std::size_t budget_bytes)
      : device_(std::move(device)), budget_bytes_(budget_bytes) {}

  /// One request's share of the bounds, which it holds until it has its answer.
  class ticket {
  public:
    /// Throws a `refusal` for a bad name, or if the tenant or the server has too much under way.
    ticket(tenants& all, std::string_view tenant_name, std::size_t body_bytes);
    ticket(const ticket&) = delete;
    ticket& operator=(const ticket&) = delete;
    ~ticket();

    /// Holds at least this much from now on, or throws a `refusal`.
    void grow(std::size_t bytes);

    const std::shared_ptr<tenant> holder;

  private:
    void add(load more);

    tenants& all_;
    std::size_t bytes_ = 0;
  };

  /// One answer's share of the bounds, which it holds until it has been written.
  class answer_claim {
  public:
    answer_claim(tenants& all, std::shared_ptr<tenant> holder)
        : all_(all), holder_(std::move(holder)) {}
    answer_claim(const answer_claim&) = delete;
    answer_claim& operator=(const answer_claim&) = delete;
    ~answer_claim() { hold(0); }

    /// Throws a `refusal` if there is no room to grow.
    void resize(std::size_t bytes);

  private:
    void hold(std::size_t bytes);

    tenants& all_;
    std::shared_ptr<tenant> holder_;
    std::size_t bytes_ = 0;
  };

  [[nodiscard]] std::size_t requests() const { return load_.requests; }
  [[nodiscard]] std::size_t answer_bytes() const { return answer_bytes_; }
  [[nodiscard]] std::size_t budget_bytes() const { return budget_bytes_; }

  /// By name. Some may have expired.
  [[nodiscard]] const auto& active() const { return active_; }

private:
  std::shared_ptr<tenant> find_or_add(std::string_view name);

  troupe::device device_;
  std::size_t budget_bytes_;
  std::map<std::string, std::weak_ptr<tenant>, std::less<>> active_;
  load load_;
  std::size_t answer_bytes_ = 0;
};

/// Whether a tenant may be called this. Such a name needs no escaping anywhere.
bool is_plain_name(std::string_view name);

inline constexpr std::string_view plain_name_rule = "1 to 64 letters, digits, '.', '_' or '-'";

} // namespace serve
