#include "python/host/sparse.hpp"

#include "python/host/arguments.hpp"
#include "python/host/buffer.hpp"
#include "python/host/errors.hpp"
#include "python/host/future.hpp"
#include "python/host/task.hpp"
#include "troupe/detail/exchange.hpp"

#include <algorithm>

namespace troupe::python {

/// Carries out a decommit when the last pin that delays it has gone.
struct deferred_decommit {
  deferred_decommit(std::shared_ptr<buffer_state> target, range part)
      : target(std::move(target)), parts{part} {}
  deferred_decommit(const deferred_decommit&) = delete;
  deferred_decommit& operator=(const deferred_decommit&) = delete;

  ~deferred_decommit() {
    try {
      target->memory.decommit(parts);
    } catch (const error&) { // In a child of fork, the pages are not this process's to give back.
    }
  }

  std::shared_ptr<buffer_state> target;
  std::vector<range> parts;
};

namespace {

struct sparse_handle : buffer_handle {
  using buffer_handle::buffer_handle;
};

std::size_t end_of(range part) noexcept {
  return part.offset + part.count;
}

bool overlap(range a, range b) noexcept {
  return std::max(a.offset, b.offset) < std::min(end_of(a), end_of(b));
}

std::vector<range> without(const std::vector<range>& parts, range hole) {
  std::vector<range> left;
  for (const range each : parts) {
    if (!overlap(each, hole)) {
      left.push_back(each);
      continue;
    }
    if (each.offset < hole.offset)
      left.push_back({each.offset, hole.offset - each.offset});
    if (end_of(hole) < end_of(each))
      left.push_back({end_of(hole), end_of(each) - end_of(hole)});
  }
  return left;
}

/// Those that are still there. It forgets the others.
template <class T>
std::vector<std::shared_ptr<T>> survivors(std::vector<std::weak_ptr<T>>& known) {
  std::erase_if(known, [](const auto& each) { return each.expired(); });
  return {known.begin(), known.end()};
}

/// Each lies within the buffer.
std::vector<range> ranges_from(const nb::args& given, std::size_t size) {
  std::vector<range> parts;
  for (const nb::handle each : given) {
    if (!nb::isinstance<nb::tuple>(each) || nb::len(each) != 2)
      throw nb::type_error("each range is a tuple (offset, size)");
    const range part{bytes_from(each[0]), bytes_from(each[1])};
    if (part.offset > size || part.count > size - part.offset)
      refuse("the range of " + std::to_string(part.count) + " bytes from " +
             std::to_string(part.offset) + " is outside a sparse buffer of " +
             std::to_string(size));
    parts.push_back(part);
  }
  return parts;
}

future_handle commit_ranges(const sparse_handle& self, const nb::args& given,
                            std::optional<double> timeout, int priority) {
  const std::shared_ptr<buffer_state> state = self.state();
  const std::vector<range> parts = ranges_from(given, state->memory.size());
  future<void> committed = state->memory.commit(parts, wait_options_from(timeout, priority));
  for (const auto& earlier : survivors(state->pins->deferred))
    for (const range each : parts)
      earlier->parts = without(earlier->parts, each);
  return to_python(std::move(committed));
}

void decommit_ranges(const sparse_handle& self, const nb::args& given) {
  const std::shared_ptr<buffer_state> state = self.state();
  std::vector<range> unpinned;
  for (const range part : ranges_from(given, state->memory.size())) {
    std::shared_ptr<deferred_decommit> later;
    for (const auto& pin : survivors(state->pins->live)) {
      if (!overlap(pin->part, part))
        continue;
      if (later == nullptr)
        state->pins->deferred.push_back(later = std::make_shared<deferred_decommit>(state, part));
      pin->delays.push_back(later);
    }
    if (later == nullptr)
      unpinned.push_back(part);
  }
  std::erase_if(state->pins->deferred, [](const auto& each) { return each.expired(); });
  state->memory.decommit(unpinned);
}

sparse_handle allocate_sparse_on(const stream& self, nb::handle size, const budget* given) {
  const std::size_t bytes = bytes_from(size);
  const budget charged = budget_from(given);
  const stream on = self;
  sparse_handle made{ask_for_memory([&] {
                       return charged ? on.allocate_sparse(bytes, charged)
                                      : on.allocate_sparse(bytes);
                     }),
                     on.device()};
  made.state()->pins = std::make_unique<range_pins>();
  return made;
}

} // namespace

std::shared_ptr<range_pin> pin_range(buffer_state& target, range part) {
  if (target.pins == nullptr)
    return nullptr;
  std::vector<std::weak_ptr<range_pin>>& live = target.pins->live;
  if (live.size() == live.capacity())
    std::erase_if(live, [](const auto& each) { return each.expired(); });
  auto made = std::make_shared<range_pin>(range_pin{part, {}});
  live.push_back(made);
  return made;
}

std::shared_ptr<range_pin> pin_committed(buffer_state& target, range part,
                                         const range_pin* of_task) {
  auto made = pin_range(target, part);
  if (made == nullptr)
    return nullptr;
  bool is_there = detail::is_committed(make_access(target, access_mode::read, part));
  for (const auto& each : survivors(target.pins->deferred)) {
    if (std::ranges::none_of(each->parts, [&](range going) { return overlap(going, part); }))
      continue;
    is_there = is_there && of_task != nullptr && std::ranges::count(of_task->delays, each) != 0;
    made->delays.push_back(each);
  }
  if (!is_there)
    refuse("cannot make an array of the " + std::to_string(part.count) + " bytes from " +
           std::to_string(part.offset) + " of a sparse buffer, which are not all committed");
  return made;
}

void bind_sparse(nb::module_& module) {
  nb::class_<sparse_handle, buffer_handle>(module, "SparseBuffer", nb::is_final())
      .def_prop_ro("committed_bytes",
                   [](const sparse_handle& self) { return self.state()->memory.committed_bytes(); })
      .def_prop_ro("page_bytes",
                   [](const sparse_handle& self) { return self.state()->memory.page_bytes(); })
      .def("commit", &commit_ranges, "ranges"_a, "timeout"_a = nb::none(), "priority"_a = 0)
      .def("decommit", &decommit_ranges, "ranges"_a);

  nb::borrow<nb::class_<stream>>(nb::type<stream>())
      .def("allocate_sparse", &allocate_sparse_on, "size"_a, nb::kw_only(),
           "budget"_a = nb::none());
}

} // namespace troupe::python
