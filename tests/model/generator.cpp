// Makes a program from a seed.

#include "tests/model/program.hpp"

#include "tests/model/backend.hpp"
#include "tests/model/dice.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace troupe::model {
namespace {

struct weighted {
  operation what;
  std::size_t weight;
};

constexpr std::array<weighted, 35> weights{
    {{operation::allocate, 8}, {operation::request, 4},    {operation::reserve, 2},
     {operation::amend, 3},    {operation::set_limit, 1},  {operation::watch, 1},
     {operation::claim, 4},    {operation::drop, 8},       {operation::swap, 2},
     {operation::fill, 4},     {operation::upload, 3},     {operation::copy, 7},
     {operation::download, 7}, {operation::task, 20},      {operation::use, 5},
     {operation::gather, 2},   {operation::inspect, 2},    {operation::capture, 3},
     {operation::launch, 7},   {operation::drop_graph, 1}, {operation::await_mark, 1},
     {operation::sync, 1},     {operation::trim, 2},       {operation::drain, 1},
     {operation::reopen, 1},   {operation::hold, 4},       {operation::stall, 2},
     {operation::pause, 2},    {operation::catch_up, 4},   {operation::overtake, 1},
     {operation::visit, 30},   {operation::forget, 1},     {operation::plan, 6},
     {operation::resize, 2},   {operation::release, 1}}};

class generator : dice {
public:
  explicit generator(std::uint64_t seed) : dice(seed) { made_.seed = seed; }

  program run(const std::vector<place>& devices) {
    choose_settings();
    choose_layout(devices);
    // Leaving some operations out makes long runs of the others likely.
    for (const auto [what, weight] : weights)
      if (what == operation::task || !one_in(5))
        menu_.insert(menu_.end(), weight, what);

    made_.threads.resize(1 + below(3));
    for (std::vector<step>& steps : made_.threads) {
      filled_.assign(made_.slots.size(), false);
      graph_devices_.fill(none);
      for (const std::size_t length = 20 + below(70); steps.size() < length;) {
        if (one_in(10))
          add_episode(steps);
        else
          add(steps, menu_[below(menu_.size())], below(made_.streams.size()));
      }
    }
    return std::move(made_);
  }

private:
  void choose_settings() {
    made_.virtual_memory = one_in(2);
    made_.caching = !one_in(8);
    made_.shortcut = !one_in(3);
    made_.peer_access = !one_in(4);
    made_.tight = one_in(2);
    made_.short_queue = one_in(8);
    made_.abrupt = one_in(6);
    made_.limit_bytes = made_.tight ? (3 + below(6)) * 2 * mib : 4096 * mib;
    made_.no_copies = one_in(5);
    made_.release_threshold = one_in(5) ? 4 * mib : 0;
    made_.hold_back_time = std::chrono::milliseconds{one_in(2) ? 1 : 250};
    large_odds_ = one_in(2) ? 2 : 12;
  }

  void choose_layout(const std::vector<place>& devices) {
    while (made_.devices.empty())
      for (const place where : devices)
        if (below(5) < (where.on_host() ? 2U : 3U))
          made_.devices.push_back(where);

    for (std::size_t device = 0; device < made_.devices.size(); ++device) {
      const bool native = backend_of(made_.devices[device]).has_streams();
      for (std::size_t count = (made_.devices.size() == 1 ? 2 : 1) + below(2); count > 0; --count)
        made_.streams.push_back({device, native && one_in(3)});
      made_.slots.insert(made_.slots.end(), 2 + below(3), {device});
      made_.slots.push_back({.device = device, .shared = true});
      if (one_in(2))
        made_.slots.push_back({.device = device, .pinned = true});
    }
  }

  std::uint8_t any_value() { return static_cast<std::uint8_t>(below(small_mark)); }

  std::size_t any_size() {
    if (one_in(large_odds_))
      return (1 + below(6)) * mib / 2 + (one_in(2) ? 0 : below(64 * kib));
    return 2 * tail_bytes + (one_in(2) ? 960 : below(12 * kib));
  }

  /// Whether work of this kind, on a stream of `device`, can touch the slot.
  bool reaches(operation what, std::size_t device, const slot_plan& slot) const {
    if (what == operation::capture)
      return slot.device == device && !slot.pinned;
    const bool copies =
        what == operation::copy || what == operation::upload || what == operation::download;
    // What the CPU calls pinned is ordinary memory to a GPU.
    return slot.device == device || (made_.devices[slot.device].on_host() ? copies : slot.pinned);
  }

  step allocation(operation what, std::size_t slot) {
    const slot_plan& plan = made_.slots[slot];
    filled_[slot] = filled_[slot] || what == operation::allocate;
    return {.what = what,
            .stream = pick(made_.streams.size(),
                           [&](std::size_t at) { return made_.streams[at].device == plan.device; }),
            .target = slot,
            .bytes = any_size(),
            .value = any_value(),
            .charged = plan.pinned ? charged_to::nobody : sometimes(4, charged_to::reservation),
            .wraps = made_.devices[plan.device].on_host() && !plan.pinned && one_in(3),
            .variant = one_in(3)};
  }

  void choose_buffers(step& next) {
    const std::size_t device = made_.streams[next.stream].device;
    const auto in_reach = [&](std::size_t at) {
      return reaches(next.what, device, made_.slots[at]);
    };
    next.shape = any_shape();
    next.value = any_value();
    next.wraps = one_in(4);
    if (next.what == operation::download) {
      next.source = pick(made_.slots.size(), in_reach);
      return;
    }
    next.target = pick_target(in_reach);
    const bool is_task = next.what == operation::task || next.what == operation::capture;
    if (next.what == operation::copy || (is_task && !made_.no_copies && !one_in(5)))
      next.source = pick(made_.slots.size(),
                         [&](std::size_t at) { return in_reach(at) && at != next.target; });
    if (next.what == operation::copy && one_in(2))
      cross_to_peer(next, device);
  }

  void cross_to_peer(step& next, std::size_t device) {
    const bool outward = one_in(2);
    const slot_plan& near = made_.slots[outward ? next.source : next.target];
    const std::size_t far = pick(made_.slots.size(), [&](std::size_t at) {
      const slot_plan& slot = made_.slots[at];
      return slot.device != device && !slot.pinned && !(outward && slot.shared) &&
             made_.devices[slot.device].kind == made_.devices[device].kind;
    });
    if (far != none && near.device == device && !near.pinned)
      (outward ? next.target : next.source) = far;
  }

  void choose_task(step& next) {
    const stream_plan& on = made_.streams[next.stream];
    const slot_plan& target = made_.slots[next.target];
    const bool captured = next.what == operation::capture;
    next.mode = one_in(2) ? access_mode::overwrite : access_mode::write;
    next.via = one_in(3) ? route::straight : sometimes(1, route::inner_buffer);
    if (!made_.tight && one_in(5))
      next.via = route::workspace;
    if (recent_.via != route::straight && !one_in(4))
      next.via = recent_.via;
    next.bytes = any_size();
    // A stream keeps its workspace, which could leave a request waiting for good.
    if ((next.via == route::workspace && made_.tight) ||
        (next.via == route::outer_pointer && captured))
      next.via = route::temporary;

    if (on.adopted && one_in(2)) {
      next.by = launcher::direct;
      if (!captured && next.via != route::straight)
        next.via = one_in(2) ? route::outer_pointer : route::inner_buffer;
    } else if (!captured) {
      next.by = one_in(5) ? launcher::run : launcher::submit;
      next.end = sometimes(6, ending::past_deadline);
      next.charged = sometimes(5, charged_to::reservation);
    }
    next.births = (captured || next.by == launcher::run) && next.end == ending::succeeds &&
                  target.device == on.device && !target.pinned && one_in(3);
    if (next.births)
      next.mode = access_mode::overwrite;
  }

  /// Leaves some work unfinished, and then goes after its memory. Chance alone seldom does that.
  void add_episode(std::vector<step>& steps) {
    using enum operation;
    const auto any_of = [this](std::initializer_list<operation> choices) {
      return choices.begin()[below(choices.size())];
    };
    const std::size_t on = below(made_.streams.size());
    const operation work = any_of({task, task, use, copy, capture, fill, download, plan});
    const std::size_t usual_odds = std::exchange(large_odds_, 2);
    if (work == capture) {
      if (made_.streams[on].adopted && made_.threads.size() > 1)
        add(steps, reopen, on); // Only a stream that no other thread launches on can be captured.
      add(steps, capture, on);
      recent_ = steps.empty() ? step{} : steps.back();
    }
    add(steps, any_of({hold, hold, stall}), on);
    for (std::size_t count = 1 + below(3); count > 0; --count) {
      add(steps, work == capture ? launch : work, on);
      if (work != capture && !steps.empty())
        recent_ = steps.back();
    }

    if (!one_in(3))
      add(steps, catch_up, on);
    if (work == capture)
      add(steps, drop_graph, on);
    for (std::size_t count = 1 + below(4); count > 0; --count) {
      const operation follower =
          any_of({drop, allocate, trim, trim, task, fill, gather, launch, download, use, plan});
      add(steps, follower, pick(made_.streams.size(), [&](std::size_t at) {
            return made_.streams[at].device == made_.streams[on].device;
          }));
    }
    recent_ = {};
    large_odds_ = usual_odds;
  }

  /// A slot that may be written, and in an episode most likely one that its work touches.
  template <class Predicate>
  std::size_t pick_target(Predicate wanted) {
    const auto fits = [&](std::size_t at) { return wanted(at) && !made_.slots[at].shared; };
    const std::size_t touched = one_in(3) ? recent_.source : recent_.target;
    return touched != none && fits(touched) ? touched : pick(made_.slots.size(), fits);
  }

  void add(std::vector<step>& steps, operation what, std::size_t stream) {
    if (made_.no_copies && (what == operation::copy || what == operation::gather))
      what = operation::visit;
    step next{.what = what, .stream = stream, .variant = one_in(2)};
    const stream_plan& on = made_.streams[next.stream];
    const auto own_slot = [&] { return pick_target([](std::size_t) { return true; }); };
    switch (what) {
    case operation::allocate:
      next = allocation(what, own_slot());
      break;
    case operation::request:
    case operation::reserve:
      next = allocation(what, own_slot());
      next.waits = sometimes(3, patience::one_try);
      next.priority = static_cast<int>(below(3)) - 1;
      if (what == operation::reserve)
        next.charged = one_in(4) ? charged_to::small_budget : charged_to::large_budget;
      break;
    case operation::amend:
      next.bytes = one_in(8) ? 0 : any_size();
      next.charged = charged_to::reservation;
      next.waits = sometimes(3, patience::one_try);
      next.priority = static_cast<int>(below(3)) - 1;
      break;
    case operation::set_limit:
      next.bytes = (1 + below(large_budget_bytes / mib)) * mib;
      next.charged = charged_to::large_budget;
      break;
    case operation::claim:
      next = {.what = what, .settled = sometimes(3, settlement::abandon)};
      break;
    case operation::drop:
      next = {.what = what, .target = one_in(20) ? below(made_.slots.size()) : own_slot()};
      filled_[next.target] = false;
      break;
    case operation::trim:
      next.waits = one_in(2) ? patience::endless : patience::one_try;
      break;
    case operation::overtake:
      if (made_.threads.size() > 1) // Another thread's trim may rightly wait for the whole device.
        return;
      break;
    case operation::visit:
      if (!made_.no_copies)
        return;
      next.bytes = any_size();
      next.charged = sometimes(1, charged_to::reservation);
      next.via = sometimes(2, route::inner_buffer);
      if (next.via == route::workspace && made_.tight)
        next.via = route::temporary;
      break;
    case operation::forget:
      if (made_.threads.size() > 1) // Another thread's sync could get the failure.
        return;
      next.shape = any_shape();
      break;
    case operation::plan:
    case operation::resize:
      if (made_.tight) // A stream keeps its fast memory, as it does its workspace.
        return;
      next.bytes = (1 + below(3)) * 4 * kib;
      next.value = any_value();
      if (what == operation::plan) {
        next.target = pick_target([&](std::size_t at) {
          return made_.slots[at].device == on.device && !made_.slots[at].pinned;
        });
        filled_[next.target] = true;
      }
      break;
    case operation::swap:
      next = {.what = what, .target = own_slot()};
      break;
    case operation::fill:
    case operation::upload:
    case operation::copy:
    case operation::download:
    case operation::gather:
    case operation::inspect:
      choose_buffers(next);
      break;
    case operation::use:
      choose_buffers(next);
      next.by = on.adopted && one_in(2) ? launcher::direct : launcher::submit;
      break;
    case operation::capture:
      if (!backend_of(made_.devices[on.device]).has_graphs())
        return;
      next.graph = below(graphs_per_thread);
      graph_devices_.at(next.graph) = on.device;
      [[fallthrough]];
    case operation::task:
      choose_buffers(next);
      choose_task(next);
      break;
    case operation::launch:
    case operation::drop_graph:
      next.graph = pick(graphs_per_thread,
                        [&](std::size_t at) { return graph_devices_.at(at) == on.device; });
      if (next.graph == none)
        return;
      if (recent_.what == operation::capture)
        next.graph = recent_.graph;
      break;
    default:
      break;
    }

    if (next.shape != 0)
      for (const std::size_t slot : {next.target, next.source})
        if (slot != none && !filled_[slot] && !made_.slots[slot].shared)
          steps.push_back(allocation(operation::allocate, slot));
    if (what == operation::reserve || next.charged == charged_to::reservation)
      next.reservation = below(reservations_per_thread);
    if (what == operation::reserve && one_in(2)) { // Or it is seldom there to be used.
      steps.push_back(next);
      next = {.what = operation::claim};
    }
    steps.push_back(next);
  }

  program made_;
  std::size_t large_odds_ = 1;
  std::vector<operation> menu_;
  step recent_; ///< The work of the episode that is under way.
  std::vector<bool> filled_;
  std::array<std::size_t, graphs_per_thread> graph_devices_{};
};

} // namespace

program generate(std::uint64_t seed, const std::vector<place>& devices) {
  return generator{seed}.run(devices);
}

} // namespace troupe::model
