#include "runtime/submission.hpp"

#include "runtime/handles.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

bool reads(access_mode mode) noexcept {
  return mode == access_mode::read || mode == access_mode::write;
}

bool writes(access_mode mode) noexcept {
  return mode == access_mode::write || mode == access_mode::overwrite;
}

void check_reach(const stream_state& stream, const home& heap) {
  if (&heap.device == &stream.device)
    return;
  if (&heap.device.runtime != &stream.device.runtime)
    throw error{errc::invalid_argument, "the buffer belongs to another runtime"};
  if (const place where = heap.device.place_of(heap.kind); !where.on_host())
    throw error{errc::not_supported,
                fmt::format("a stream on {} cannot access a buffer on {}; copy it through the host "
                            "on a stream of its own device",
                            to_string(stream.device.where), to_string(where))};
}

/// Gathers what a command must wait for. Its own stream orders it after that stream's commands.
class wait_list {
public:
  wait_list(const timeline& own, std::vector<stamp>& waits) noexcept : own_(own), waits_(waits) {}

  void operator()(stamp earlier) const {
    if (earlier.line == &own_ || has_finished(earlier))
      return;
    const auto same_line = std::ranges::find(waits_, earlier.line, &stamp::line);
    if (same_line == waits_.end())
      waits_.push_back(earlier);
    else
      same_line->number = std::max(same_line->number, earlier.number);
  }

private:
  const timeline& own_;
  std::vector<stamp>& waits_;
};

void add_dependencies(command& work, const wait_list& wait_for, const block& touched,
                      access_mode mode) {
  wait_for({touched.home->line, touched.ready_after});
  if (writes(mode))
    touched.users.for_each(wait_for);
  if (reads(mode) && touched.writer) {
    wait_for(touched.writer->command);
    work.inputs.push_back(touched.writer);
  }
}

std::uint64_t take_ticket(stream_state& stream) {
  if (const error* why = stream.device.lost.get())
    throw *why;
  const std::size_t max_backlog = stream.device.runtime.settings.max_backlog;
  const timeline::ticket ticket = stream.line.take_ticket(max_backlog);
  if (ticket.verdict == timeline::ticket::closed)
    throw shut_down_error();
  if (ticket.verdict == timeline::ticket::full)
    throw error{errc::queue_full,
                fmt::format("a stream on {} already has {} unfinished commands, its max_backlog",
                            to_string(stream.device.where), max_backlog)};
  return ticket.number;
}

} // namespace

mark submit(stream_state& stream, callable<task&> body, std::span<const access> accesses,
            stamp earlier) {
  timeline& line = stream.line;
  command work{std::make_shared<outcome>(), {}, {}, std::move(body)};
  const wait_list wait_for{line, work.waits};
  wait_for(earlier);
  for (const access& each : accesses) {
    block& touched = handles::block_of(each);
    check_reach(stream, *touched.home);
    add_dependencies(work, wait_for, touched, each.mode());
    touched.users.reserve(&line);
  }
  for (const stamp wait : work.waits)
    line.reserve_wait(wait.line);

  // Nothing below may throw: the actor issues in ticket order, and would wait for a lost one
  // forever.
  const stamp position{&line, take_ticket(stream)};
  work.result->command = position;
  for (const stamp wait : work.waits)
    line.note_wait(position.number, wait);
  for (const access& each : accesses) {
    block& touched = handles::block_of(each);
    if (writes(each.mode())) {
      touched.users.forget_numbers(); // This command comes after them all.
      touched.writer = work.result;
    }
    touched.users.raise(position);
  }

  mark submitted = handles::make_mark(stream.device.runtime, work.result);
  stream.actor->send(std::move(work));
  return submitted;
}

} // namespace troupe::detail
