// Makes a script from a seed.

#include "tests/model/dice.hpp"
#include "tests/model/paging/script.hpp"

#include <algorithm>
#include <array>

namespace troupe::model::paging {
namespace {

struct weighted {
  operation what;
  std::size_t weight;
};

constexpr std::array<weighted, 22> weights{
    {{operation::renew, 8},    {operation::drop, 2},   {operation::commit, 6},
     {operation::decommit, 3}, {operation::task, 30},  {operation::fill, 5},
     {operation::upload, 2},   {operation::copy, 4},   {operation::download, 3},
     {operation::capture, 3},  {operation::launch, 6}, {operation::evict, 4},
     {operation::restore, 3},  {operation::hold, 3},   {operation::touch_held, 4},
     {operation::let_go, 3},   {operation::reopen, 1}, {operation::squeeze, 2},
     {operation::stall, 3},    {operation::pause, 1},  {operation::settle, 3},
     {operation::trim, 1}}};

constexpr std::size_t in_heap_pages(std::size_t bytes) {
  return (bytes + heap_page_bytes - 1) / heap_page_bytes * heap_page_bytes;
}

/// A range that is set aside need not begin where a page does.
constexpr std::size_t kept_by_range(std::size_t bytes) {
  return bytes != 0 ? in_heap_pages(bytes) + (bytes >= heap_page_bytes ? heap_page_bytes : 0) : 0;
}

class generator : dice {
public:
  explicit generator(std::uint64_t seed) : dice(seed) { made_.seed = seed; }

  script run(const std::vector<place>& devices) {
    choose_settings(devices);
    choose_limits();
    choose_layout();
    // Leaving some operations out makes long runs of the others likely.
    for (const auto [what, weight] : weights)
      if (what == operation::task || !one_in(5))
        menu_.insert(menu_.end(), weight, what);
    menu_.insert(menu_.end(), made_.overcommits ? 15 : 0, operation::flood);
    menu_.insert(menu_.end(), made_.overcommits ? 4 : 0, operation::lower_limit);

    made_.clients.resize(one_in(2) ? 1 : 2 + below(2));
    for (std::vector<step>& steps : made_.clients) {
      for (std::size_t index = 0; index < made_.slots.size(); ++index) {
        steps.push_back(renewal(index));
        if (made_.slots[index].kind == memory::sparse)
          steps.push_back(plain(operation::commit, {{index}}));
      }
      for (std::size_t left = (20 + below(60)) / made_.clients.size(); left != 0; --left)
        add(steps, menu_[below(menu_.size())]);
      if (!made_.abrupt)
        add_ending(steps);
    }
    return std::move(made_);
  }

private:
  void choose_settings(const std::vector<place>& devices) {
    const auto on_host = [&, wanted = one_in(2)](std::size_t index) {
      return devices[index].on_host() == wanted;
    };
    const std::size_t chosen = pick(devices.size(), on_host);
    made_.where = devices[chosen != none ? chosen : 0];
    // The CPU hands a victim's memory to a newcomer, bytes and all, only in huge pages.
    made_.page_bytes = made_.where.on_host() && !one_in(8) ? 64 * kib : heap_page_bytes;
    made_.caching = !one_in(8);
    made_.shortcut = !one_in(3);
    made_.abrupt = one_in(8);
    made_.adopts = !made_.where.on_host() && one_in(3);
    made_.overcommits = one_in(5);
    made_.tenants = !one_in(3);
    made_.reserves = made_.tenants && one_in(4);
    made_.streams = 1 + below(3);
    made_.hold_back_time = one_in(2) ? std::chrono::milliseconds{1} : std::chrono::hours{1};
  }

  void choose_limits() {
    const std::size_t page = made_.page_bytes;
    made_.room_pages = 2 + below(page < heap_page_bytes ? 5 : 2);
    made_.spare_pages = below(made_.room_pages + 2);
    if (one_in(3))
      made_.spare_pages += heap_page_bytes / page;
    made_.spare_budget_pages = below(3);
    made_.budget_bytes = (made_.room_pages + made_.spare_budget_pages) * page;
    if (made_.tenants && one_in(4))
      made_.guaranteed_bytes = (1 + below(made_.room_pages)) * page;

    // What is set aside keeps whole heap pages, and the CPU's smaller ones are mapped beside those.
    const std::size_t reserved = made_.reserves ? made_.budget_bytes : 0;
    const std::size_t shared = (made_.room_pages + made_.spare_pages) * page +
                               (page < heap_page_bytes ? made_.guaranteed_bytes + reserved : 0);
    made_.ballast_bytes = in_heap_pages(shared) - shared;
    made_.limit_bytes =
        in_heap_pages(shared) + kept_by_range(made_.guaranteed_bytes) + kept_by_range(reserved);
    made_.host_limit_bytes = std::array{0UL, 4 * kib, 2 * mib, 4 * mib, 64 * mib}.at(below(5));
  }

  void choose_layout() {
    const auto any_owner = [this] { return made_.tenants ? below(owner_count) : 0; };
    made_.regions.resize(3 + below(4));
    for (std::size_t index = 0; region_plan & each : made_.regions) {
      each = {any_owner(), one_in(3) ? static_cast<int>(below(3)) - 1 : 0, one_in(5),
              one_in(3) ? 0 : 1 + below(made_.room_pages)};
      for (std::size_t left = 1 + below(3); left != 0; --left) {
        const memory last = each.most_pages != 0 ? memory::pointer : memory::loaded;
        made_.slots.push_back({sometimes(2, last), each.owner, index});
      }
      ++index;
    }
    for (const memory kind : {memory::ordinary, memory::sparse})
      for (std::size_t left = below(3); left != 0; --left)
        made_.slots.push_back({kind, any_owner()});
  }

  step plain(operation what, std::vector<operand> operands = {}) {
    return {.what = what,
            .stream = below(made_.streams),
            .operands = std::move(operands),
            .shape = static_cast<std::uint32_t>(1 + below(99999))};
  }

  step renewal(std::size_t index) {
    step next = plain(operation::renew, {{index}});
    next.bytes = size_for(made_.slots[index]);
    next.waits = sometimes(4, patience::one_try);
    next.variant = one_in(4);
    return next;
  }

  std::size_t size_for(const slot_plan& slot) {
    const std::size_t page = made_.page_bytes;
    const std::size_t tiny = 64 + below(tiny_bytes - 63);
    if (slot.kind == memory::sparse)
      return (1 + below(5)) * page + (one_in(2) ? tiny : 0);
    if (slot.kind == memory::ordinary)
      return one_in(4) ? page : 256;

    // A GPU's page takes longer to save than the rest of a script takes to run.
    if (made_.where.on_host() ? one_in(3) : !one_in(6))
      return tiny;
    const bool bounded = made_.regions[slot.region].most_pages != 0;
    if (!bounded && slot.kind == memory::zeroed && one_in(16))
      return (slot.owner != 0 && one_in(2) ? made_.budget_bytes : made_.limit_bytes) + tiny;
    if (!bounded && one_in(3))
      return tiny + below(page / 2);
    return (1 + below(made_.room_pages - 1)) * page + (one_in(2) ? tiny : 0);
  }

  access_mode any_mode() { return sometimes(1 + below(3), access_mode::use); }

  /// A buffer that commands can declare.
  operand any_buffer(access_mode mode) {
    const auto wanted = [this](std::size_t at) { return made_.slots[at].kind != memory::pointer; };
    return {pick(made_.slots.size(), wanted), false, mode};
  }

  operand any_bounded_region(access_mode mode) {
    const auto wanted = [this](std::size_t at) { return made_.regions[at].most_pages != 0; };
    return {pick(made_.regions.size(), wanted), true, mode};
  }

  /// No two of them overlap.
  std::vector<operand> task_operands(bool may_use) {
    const auto region_of = [this](const operand& each) {
      return each.whole ? each.index : made_.slots[each.index].region;
    };
    std::vector<operand> chosen;
    for (std::size_t left = 1 + below(3); left != 0; --left) {
      access_mode mode = any_mode();
      if (mode == access_mode::use && !may_use)
        mode = access_mode::write;
      const operand next = one_in(4) ? any_bounded_region(mode) : any_buffer(mode);
      const auto overlaps = [&](const operand& other) {
        return next.whole || other.whole ? region_of(next) == region_of(other)
                                         : next.index == other.index;
      };
      if (next.index != none && std::ranges::none_of(chosen, overlaps))
        chosen.push_back(next);
    }
    return chosen;
  }

  std::vector<operand> operands_for(operation what) {
    switch (what) {
    case operation::drop:
      return {{below(made_.slots.size())}};
    case operation::commit:
    case operation::decommit:
      return {{pick(made_.slots.size(),
                    [this](std::size_t at) { return made_.slots[at].kind == memory::sparse; })}};
    case operation::task:
    case operation::capture:
      return task_operands(what == operation::task);
    case operation::fill:
      return {any_buffer(sometimes(1, access_mode::use))};
    case operation::upload:
      return {any_buffer(access_mode::write)};
    case operation::copy:
      return {any_buffer(access_mode::write), any_buffer(access_mode::read)};
    case operation::download:
      return {any_buffer(access_mode::read)};
    case operation::evict:
    case operation::reopen:
      return {{below(made_.regions.size()), true}};
    case operation::restore:
      return {any_bounded_region(access_mode::read)};
    case operation::hold:
      return {any_bounded_region(sometimes(2, access_mode::overwrite))};
    default:
      return {};
    }
  }

  void add(std::vector<step>& steps, operation what) {
    if (what == operation::renew)
      return steps.push_back(renewal(below(made_.slots.size())));
    step next = plain(what, operands_for(what));
    if (std::ranges::count(next.operands, none, &operand::index) != 0)
      return;
    next.variant = one_in(what == operation::task ? 8 : 2);
    if (what == operation::task) {
      next.end = sometimes(10, ending::near_deadline);
      next.also = sometimes(4, extra::region_pointer);
    } else if (what == operation::commit || what == operation::restore || what == operation::hold) {
      next.waits = sometimes(4, patience::one_try);
      next.priority = one_in(4) ? static_cast<int>(below(3)) - 1 : 0;
    } else if (what == operation::flood) {
      // The CPU's limit may have no whole heap page to give.
      next.waits = made_.where.on_host() ? patience::brief : sometimes(2, patience::one_try);
    } else if (what == operation::squeeze || what == operation::lower_limit) {
      next.bytes = (1 + below(made_.room_pages + made_.spare_pages)) * made_.page_bytes;
    }
    steps.push_back(next);
    if (what == operation::hold || what == operation::capture)
      add(steps, what == operation::hold ? operation::touch_held : operation::launch);
  }

  /// All is read back, so that no write goes unchecked. What stays pinned cannot be evicted.
  void add_ending(std::vector<step>& steps) {
    for (std::size_t index = 0; index < made_.slots.size(); ++index) {
      const slot_plan& slot = made_.slots[index];
      const bool whole = slot.kind == memory::pointer;
      steps.push_back(plain(operation::task, {{whole ? slot.region : index, whole}}));
    }
    steps.push_back(plain(operation::settle));
    if (one_in(2))
      for (std::size_t index = 0; index < made_.regions.size(); ++index)
        steps.push_back(plain(operation::evict, {{index, true}}));
  }

  script made_;
  std::vector<operation> menu_;
};

} // namespace

script generate(std::uint64_t seed, const std::vector<place>& devices) {
  return generator{seed}.run(devices);
}

} // namespace troupe::model::paging
