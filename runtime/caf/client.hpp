#pragma once

#include "troupe/caf/messages.hpp"
#include "troupe/caf/options.hpp"
#include "troupe/device.hpp"

#include <chrono>
#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

namespace troupe::detail {

/// What the clients of one device actor share.
struct served_device {
  served_device(device served, device_actor_options given);

  /// All but the counts of clients and their tasks.
  [[nodiscard]] device_report report() const;

  const device owner;
  const device_actor_options options;
  std::vector<stream> streams;
  std::uint64_t last_id; ///< It starts at random, so that another actor's ids mean nothing here.
};

/// One client's buffers and work. Each call throws its refusal, and then has changed nothing.
///
/// CAF drops an answer that comes after its request's timeout, and tells nobody. So the buffers of
/// a late answer are unclaimed until the client names one. If it does not in time, they lapse:
/// their memory returns, and is allocated again should the client name them after all. They held
/// only zeros, so nothing is lost.
class client {
public:
  using clock = std::chrono::steady_clock;

  static constexpr std::size_t max_buffers = 65536;
  static constexpr std::size_t max_buffers_in_a_request = 1024;

  explicit client(served_device& served);
  client(const client&) = delete;
  client& operator=(const client&) = delete;
  ~client();

  [[nodiscard]] future<std::vector<buffer>> start(const msg::allocate& request);
  [[nodiscard]] future<void> start(msg::upload request);
  [[nodiscard]] future<void> start(const msg::run& request);
  [[nodiscard]] future<std::vector<char>> start(const msg::download& request);
  [[nodiscard]] future<void> start(const msg::release& request);
  [[nodiscard]] future<budget> start(const msg::reserve& request);
  [[nodiscard]] future<void> start(const msg::resize& request);
  [[nodiscard]] future<memory_pressure> start(msg::pressure request) const;

  /// Whether the figures show that it cannot be granted at once.
  [[nodiscard]] bool must_wait(const msg::allocate& request) const;

  // Each makes the answer from what `start` gave, once that is ready.
  [[nodiscard]] std::vector<buffer_id> finish(future<std::vector<buffer>> granted, bool late);
  [[nodiscard]] static std::string finish(future<std::vector<char>> copied, bool /*late*/);
  [[nodiscard]] pressure_report finish(future<memory_pressure> word, bool /*late*/) const;
  void finish(future<budget> granted, bool /*late*/);
  static void finish(future<void> done, bool /*late*/) { done.get(); }

  /// Lets the buffers lapse whose time is up. Returns whether any others are unclaimed.
  bool expire_unclaimed();

private:
  /// The buffers of one answer, whose ids are consecutive.
  struct unclaimed_grant {
    std::uint64_t first_id;
    clock::time_point answered;
  };

  [[nodiscard]] const budget& charged() const noexcept {
    return reservation_ ? reservation_ : budget_;
  }
  void end_reservation();
  void check_room_for(std::size_t buffers) const;
  void claim(buffer_id id);
  void revive(buffer_id id, std::size_t bytes);
  [[nodiscard]] buffer& find(buffer_id id);
  [[nodiscard]] std::vector<buffer*> find(const std::vector<buffer_id>& ids);
  [[nodiscard]] const stream& choose_stream();

  served_device& served_;
  const budget budget_;
  std::stop_source gone_;
  const std::stop_token stop_ = gone_.get_token();
  budget reservation_;
  bool is_reserving_ = false;          // Its `reserve` has yet to be answered.
  std::stop_source reservation_ended_; // Cancels that, and any `resize` that is waiting.
  std::unordered_map<std::uint64_t, buffer> buffers_;
  std::map<std::uint64_t, unclaimed_grant> unclaimed_; // By last id, and so by age.
  std::map<std::uint64_t, std::size_t> lapsed_bytes_;  // By id. The latest `max_buffers`.
  const stream* stream_ = nullptr;
  mark last_command_;
};

} // namespace troupe::detail
