#include "runtime/caf/client.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace troupe {

buffer& task_call::buffer(std::size_t index) const {
  if (index >= buffers.size())
    throw error{errc::invalid_argument,
                fmt::format("the task needs at least {} buffers, but was given {}", index + 1,
                            buffers.size())};
  return *buffers[index];
}

namespace detail {
namespace {

void check_count(std::size_t buffers) {
  if (buffers > client::max_buffers_in_a_request)
    throw error{errc::invalid_argument, fmt::format("a request may name {} buffers, not {}",
                                                    client::max_buffers_in_a_request, buffers)};
}

void check_piece(const char* what, std::uint64_t bytes) {
  if (bytes > max_piece_bytes)
    throw error{errc::invalid_argument,
                fmt::format("{} of {} bytes is more than the {} that one message may carry", what,
                            bytes, max_piece_bytes)};
}

std::size_t free_bytes(const device_stats& now) {
  const std::size_t taken =
      now.live_bytes + now.pending_bytes + now.graph_bytes + now.promised_bytes;
  return now.limit_bytes - std::min(taken, now.limit_bytes);
}

std::vector<std::string> task_names(const device_actor_options& options) {
  std::vector<std::string> names;
  names.reserve(options.tasks.size());
  for (const auto& [name, task] : options.tasks)
    names.push_back(name);
  return names;
}

} // namespace

served_device::served_device(device served, device_actor_options given)
    : owner(std::move(served)), options(std::move(given)),
      last_id(std::uint64_t{std::random_device{}()} << 31) {
  if (options.streams == 0)
    throw error{errc::invalid_argument, "device_actor_options::streams is zero"};
  for (const auto& [name, task] : options.tasks)
    if (!task)
      throw error{errc::invalid_argument, "the task \"" + name + "\" has no function"};
  while (streams.size() < options.streams)
    streams.push_back(owner.make_stream());
}

device_report served_device::report() const {
  const device_stats now = owner.stats();
  return {.device = to_string(owner.place()),
          .tasks = task_names(options),
          .limit_bytes = now.limit_bytes,
          .client_limit_bytes =
              std::min(options.client_limit.bytes_of(now.limit_bytes), now.limit_bytes),
          .live_bytes = now.live_bytes,
          .free_bytes = free_bytes(now),
          .waiters = now.waiters,
          .streams = streams.size(),
          .guaranteed_bytes = now.guaranteed_bytes};
}

client::client(served_device& served)
    : served_(served),
      budget_(served.owner.make_budget("client", served.options.client_limit,
                                       {.guaranteed = served.options.client_guaranteed})) {}

client::~client() {
  gone_.request_stop();
  reservation_ended_.request_stop();
}

future<std::vector<buffer>> client::start(const msg::allocate& request) {
  check_count(request.sizes.size());
  const std::vector<std::size_t> sizes(request.sizes.begin(), request.sizes.end());
  return choose_stream().async_allocate(sizes, {.timeout = request.timeout,
                                                .priority = request.priority,
                                                .budget = &charged(),
                                                .stop = &stop_});
}

bool client::must_wait(const msg::allocate& request) const {
  const device_stats all = served_.owner.stats();
  const budget_stats own = charged().stats();
  const std::size_t bytes = std::reduce(request.sizes.begin(), request.sizes.end());
  const bool device_is_short = all.waiters != 0 || bytes > free_bytes(all);
  return own.waiters != 0 || own.used_bytes + bytes > own.limit_bytes ||
         (device_is_short && !reservation_);
}

std::vector<buffer_id> client::finish(future<std::vector<buffer>> granted, bool late) {
  std::vector<buffer> allocated = granted.get();
  check_room_for(allocated.size());

  // The memory may hold what another client left there.
  const stream& clearing = choose_stream();
  for (buffer& each : allocated)
    last_command_ = clearing.fill(each, 0);

  std::vector<buffer_id> ids;
  for (buffer& each : allocated) {
    ids.push_back({++served_.last_id});
    buffers_.emplace(ids.back().value, std::move(each));
  }
  if (late && !ids.empty())
    unclaimed_.emplace(ids.back().value, unclaimed_grant{ids.front().value, clock::now()});
  return ids;
}

bool client::expire_unclaimed() {
  const clock::time_point now = clock::now();
  for (; !unclaimed_.empty(); unclaimed_.erase(unclaimed_.begin())) {
    const auto& [last_id, grant] = *unclaimed_.begin();
    if (now - grant.answered < served_.options.claim_time)
      break;
    for (std::uint64_t id = grant.first_id; id <= last_id; ++id)
      lapsed_bytes_.emplace(id, buffers_.extract(id).mapped().size());
  }
  while (lapsed_bytes_.size() > max_buffers)
    lapsed_bytes_.erase(lapsed_bytes_.begin());
  return !unclaimed_.empty();
}

future<void> client::start(msg::upload request) {
  check_piece("an upload", request.bytes.size());
  const auto to = overwrite(find(request.to), {request.offset, request.bytes.size()});
  last_command_ = choose_stream().upload(to, std::move(request.bytes));
  return last_command_.sync();
}

future<void> client::start(const msg::run& request) {
  const auto task = served_.options.tasks.find(request.task);
  if (task == served_.options.tasks.end())
    throw error{errc::invalid_argument,
                fmt::format("there is no task \"{}\" on {}, whose tasks are: {}",
                            request.task.substr(0, 256), to_string(served_.owner.place()),
                            fmt::join(task_names(served_.options), ", "))};
  check_piece("an argument", request.argument.size());
  last_command_ = task->second({.stream = choose_stream(),
                                .options = {.budget = &charged(), .stop = &stop_},
                                .buffers = find(request.buffers),
                                .argument = request.argument});
  return last_command_.sync();
}

future<std::vector<char>> client::start(const msg::download& request) {
  check_piece("a download", request.size);
  return choose_stream().download(read<char>(find(request.from), {request.offset, request.size}));
}

std::string client::finish(future<std::vector<char>> copied, bool /*late*/) {
  const std::vector<char> downloaded = copied.get();
  return {downloaded.begin(), downloaded.end()};
}

future<void> client::start(const msg::release& request) {
  check_count(request.buffers.size());
  for (const buffer_id id : request.buffers)
    if (!lapsed_bytes_.contains(id.value))
      (void)find(id);
  for (const buffer_id id : request.buffers) {
    buffers_.erase(id.value);
    lapsed_bytes_.erase(id.value);
  }
  return mark{}.sync();
}

// GCC 12 warns of its own std::stop_source.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
future<budget> client::start(const msg::reserve& request) {
  if (reservation_ || is_reserving_)
    throw error{errc::invalid_argument,
                "this client has a reservation already, or is waiting for one"};
  reservation_ended_ = {};
  const std::stop_token ended = reservation_ended_.get_token();
  future<budget> granted = budget_.reserve(
      request.bytes, {.timeout = request.timeout, .priority = request.priority, .stop = &ended});
  is_reserving_ = true;
  return granted;
}
#pragma GCC diagnostic pop

void client::finish(future<budget> granted, bool /*late*/) {
  is_reserving_ = false;
  budget made = granted.get();
  if (reservation_ended_.stop_requested())
    throw error{errc::cancelled, "the reservation was ended before it was answered"};
  reservation_ = std::move(made);
}

future<void> client::start(const msg::resize& request) {
  if (request.bytes == 0) {
    end_reservation();
    return mark{}.sync();
  }
  if (!reservation_)
    throw error{errc::invalid_argument, "this client has no reservation to resize"};
  const std::stop_token ended = reservation_ended_.get_token();
  return reservation_.resize(
      request.bytes, {.timeout = request.timeout, .priority = request.priority, .stop = &ended});
}

void client::end_reservation() {
  reservation_ended_.request_stop();
  reservation_ = {};
}

future<memory_pressure> client::start(msg::pressure /*request*/) const {
  return served_.owner.pressure();
}

pressure_report client::finish(future<memory_pressure> word, bool /*late*/) const {
  const memory_pressure now = word.get();
  return {now.bytes_short, now.over_budget, now.budget == budget_};
}

void client::check_room_for(std::size_t buffers) const {
  if (buffers_.size() + buffers > max_buffers)
    throw error{errc::over_budget, fmt::format("a client may hold {} buffers", max_buffers)};
}

void client::claim(buffer_id id) {
  if (const auto grant = unclaimed_.lower_bound(id.value);
      grant != unclaimed_.end() && grant->second.first_id <= id.value)
    unclaimed_.erase(grant);
  else if (const auto lapsed = lapsed_bytes_.find(id.value); lapsed != lapsed_bytes_.end())
    revive(id, lapsed->second);
}

/// It does not wait, since the client's later requests would have to wait behind it.
void client::revive(buffer_id id, std::size_t bytes) try {
  check_room_for(1);
  const stream& clearing = choose_stream();
  buffer again = clearing.allocate(bytes, charged());
  last_command_ = clearing.fill(again, 0);
  buffers_.emplace(id.value, std::move(again));
  lapsed_bytes_.erase(id.value);
} catch (const error& why) {
  throw error{static_cast<errc>(why.code().value()),
              fmt::format("buffer {} gave up its memory, as no request named it within the actor's "
                          "claim_time, and cannot have it back now: {}",
                          id.value, why.what())};
}

buffer& client::find(buffer_id id) {
  claim(id);
  const auto found = buffers_.find(id.value);
  if (found == buffers_.end())
    throw error{errc::invalid_argument,
                fmt::format("this client has no buffer {} on {}: it was released, or is another's",
                            id.value, to_string(served_.owner.place()))};
  return found->second;
}

std::vector<buffer*> client::find(const std::vector<buffer_id>& ids) {
  check_count(ids.size());
  std::vector<buffer*> found(ids.size());
  std::ranges::transform(ids, found.begin(), [this](buffer_id id) { return &find(id); });
  return found;
}

/// A client's commands mostly wait for each other, so they would only hold up a second stream.
const stream& client::choose_stream() {
  if (stream_ == nullptr || last_command_.finished())
    stream_ = &*std::ranges::min_element(
        served_.streams, {}, [](const stream& each) { return each.stats().unfinished_commands; });
  return *stream_;
}

} // namespace detail
} // namespace troupe
