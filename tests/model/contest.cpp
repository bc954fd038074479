// Makes a contest from a seed, and prints it.

#include "tests/model/contest.hpp"

#include "tests/model/dice.hpp"

#include <algorithm>
#include <array>
#include <sstream>

namespace troupe::model {
namespace {

struct kind_of_move {
  const char* name;
  std::size_t weight;
};

constexpr std::array<kind_of_move, 19> kinds{{{"allocate", 4},
                                              {"request", 8},
                                              {"reserve", 10},
                                              {"spend", 6},
                                              {"spend_later", 3},
                                              {"spend_all", 5},
                                              {"grow", 6},
                                              {"grow_all", 4},
                                              {"shrink", 3},
                                              {"empty", 3},
                                              {"end", 6},
                                              {"drop", 10},
                                              {"cancel", 4},
                                              {"visit", 8},
                                              {"trim", 1},
                                              {"watch", 3},
                                              {"set_limit", 2},
                                              {"hold", 2},
                                              {"release", 4}}};
static_assert(kinds.size() == static_cast<std::size_t>(action::release) + 1);

class contest_generator : dice {
public:
  explicit contest_generator(std::uint64_t seed) : dice(seed) { made_.seed = seed; }

  contest run(const std::vector<place>& devices) {
    made_.where = devices[below(devices.size())];
    choose_settings();
    // Leaving some actions out makes long runs of the others likely.
    for (std::size_t index = 0; index < kinds.size(); ++index)
      if (const auto what = static_cast<action>(index);
          what == action::reserve || what == action::release || !one_in(5))
        menu_.insert(menu_.end(), kinds.at(index).weight, what);
    made_.rounds.resize(15 + below(35));
    std::ranges::generate(made_.rounds, [this] { return any_round(); });
    return std::move(made_);
  }

private:
  void choose_settings() {
    made_.virtual_memory = !one_in(3);
    made_.caching = !one_in(8);
    made_.shortcut = !one_in(3);
    made_.tight = !one_in(4);
    made_.whole_pages = made_.tight ? !one_in(3) : one_in(3);
    made_.page_bytes = made_.virtual_memory ? 2 * mib : 64 * kib;
    pages_ = 4 + below(9);
    made_.limit_bytes = made_.tight ? pages_ * made_.page_bytes : 4096 * mib;
    made_.release_threshold = one_in(6) ? 2 * made_.page_bytes : 0;
    made_.hold_back_time = one_in(2) ? contest::endless : std::chrono::milliseconds{1};
    made_.stream_count = 1 + below(3);
    made_.thread_count = 1 + below(3);
    has_shares_ = one_in(2);
    made_.tenants.resize(1 + below(3));
    std::ranges::generate(made_.tenants, [this] { return any_terms(); });
  }

  // Together the shares always fit the device.
  tenant_terms any_terms() {
    const std::size_t limit = one_in(2) ? pages_ : 1 + below(pages_);
    const std::size_t share = has_shares_ ? below(1 + std::min(limit, pages_ / 3)) : 0;
    return {limit * made_.page_bytes, share * made_.page_bytes};
  }

  std::size_t any_size() {
    const std::size_t bytes =
        (1 + (one_in(2) ? 0 : below(one_in(4) ? pages_ : 2))) * made_.page_bytes;
    if (made_.whole_pages || one_in(4))
      return bytes;
    return 256 * (1 + below(one_in(3) ? 32 : bytes / 256));
  }

  move any_move(action what) {
    move made{.what = what,
              .stream = below(made_.stream_count),
              .tenant = below(made_.tenants.size()),
              .pick = below(60),
              .bytes = any_size(),
              .priority = one_in(2) ? 0 : static_cast<int>(below(3)) - 1,
              .variant = one_in(2)};
    if ((what == action::allocate || what == action::request) && one_in(3))
      made.tenant = none;
    if (what == action::set_limit) {
      const tenant_terms terms = any_terms();
      made.bytes = terms.limit_bytes;
      made.share_bytes = terms.share_bytes;
    }
    return made;
  }

  round any_round() {
    round made{std::vector<std::vector<move>>(made_.thread_count), one_in(3)};
    const action first = menu_[below(menu_.size())];
    if (first == action::grow_all) { // Chance alone seldom has every reservation wait.
      for (std::vector<move>& moves : made.threads)
        moves.push_back(any_move(first));
      return made;
    }
    made.threads[below(made_.thread_count)].push_back(any_move(first));
    if (first < action::watch && one_in(3))
      for (std::size_t count = 1 + below(8); count > 0; --count)
        if (const action what = menu_[below(menu_.size())]; what < action::watch)
          made.threads[below(made_.thread_count)].push_back(any_move(what));
    return made;
  }

  contest made_;
  std::size_t pages_ = 0;
  bool has_shares_ = false;
  std::vector<action> menu_;
};

void print(std::ostream& out, const move& each) {
  out << kinds.at(static_cast<std::size_t>(each.what)).name << " on s" << each.stream;
  if (each.tenant != none)
    out << " t" << each.tenant;
  out << " pick=" << each.pick << " bytes=" << each.bytes;
  if (each.share_bytes != 0)
    out << " share=" << each.share_bytes;
  if (each.priority != 0)
    out << " priority=" << each.priority;
  if (each.variant)
    out << " variant";
}

} // namespace

contest generate_contest(std::uint64_t seed, const std::vector<place>& devices) {
  return contest_generator{seed}.run(devices);
}

std::string to_string(const contest& whole) {
  std::ostringstream out;
  out << "a contest on " << to_string(whole.where)
      << (whole.virtual_memory ? " pages" : " segments") << (whole.caching ? "" : " uncached")
      << (whole.shortcut ? " shortcut" : "") << (whole.whole_pages ? " whole_pages" : "")
      << " limit=" << whole.limit_bytes << " release_threshold=" << whole.release_threshold
      << " hold_back_ms=" << whole.hold_back_time.count();
  for (std::size_t index = 0; const tenant_terms& each : whole.tenants)
    out << "\nt" << index++ << ": limit=" << each.limit_bytes << " share=" << each.share_bytes;
  for (std::size_t index = 0; index < whole.rounds.size(); ++index) {
    for (std::size_t thread = 0; thread < whole.thread_count; ++thread) {
      for (const move& each : whole.rounds[index].threads[thread]) {
        out << "\nround " << index << ", thread " << thread << ": ";
        print(out, each);
      }
    }
    if (whole.rounds[index].ends_idle)
      out << ", and then idle";
  }
  return out.str();
}

} // namespace troupe::model
