#include "tests/model/paging/history.hpp"

#include "tests/model/supervisor.hpp"

#include <algorithm>
#include <set>

namespace troupe::model::paging {
namespace {

/// The errors that could keep a command's work from running.
struct obstacles {
  explicit obstacles(const command& next) {
    if (next.skipped_with)
      certain.insert(*next.skipped_with);
    possible.insert(next.excused.begin(), next.excused.end());
    if (next.declared)
      for (const touch& each : next.touches)
        add(*each.target, each.mode);
    possible.insert(certain.begin(), certain.end());
  }

  void add(const shadow& target, access_mode mode) {
    if (target.failed && (mode == access_mode::read || mode == access_mode::write))
      certain.insert(errc::dependency_failed);
    if (target.too_large)
      certain.insert(errc::out_of_memory);
    if (target.too_large && target.owner != 0)
      certain.insert(errc::over_budget);
    // A later use may run before this one, and be discarded in between.
    if (target.discards && mode != access_mode::overwrite &&
        (target.changed || mode == access_mode::use))
      possible.insert(errc::contents_lost);
  }

  std::set<errc> certain;
  std::set<errc> possible;
};

std::string describe(const cell& bytes) {
  std::string text;
  for (const std::uint8_t each : bytes)
    text += ' ' + std::to_string(each);
  return text;
}

// A simulated page holds garbage where a real one would hold what its last user left.
bool is_another_tenants(std::uint8_t byte, std::size_t owner) {
  const std::size_t writer = byte / 64U;
  return owner != 0 && writer != 0 && writer != owner;
}

} // namespace

void history::add(command next) {
  const command* kept = commands_.emplace_back(std::make_unique<command>(std::move(next))).get();
  add([this, kept] { replay(*kept); });
}

void history::await() const {
  for (const auto& each : commands_)
    each->outcome();
}

void history::judge() {
  for (const auto& entry : entries_)
    entry();
  for (const auto& [seen, due] : sights_) {
    const auto foreign = [owner = due.of->owner](std::uint8_t byte) {
      return is_another_tenants(byte, owner);
    };
    if (due.expected ? *seen == *due.expected : std::ranges::none_of(*seen, foreign))
      continue;
    fail(due.by->name + "cell " + std::to_string(due.at) + " of b" + std::to_string(due.of->slot) +
         " holds" + describe(*seen) +
         (due.expected ? ", not" + describe(*due.expected) : ", which is another tenant's"));
  }
}

void history::replay(const command& next) {
  const std::optional<error> seen = next.outcome();
  const obstacles ahead{next};
  const bool ran = next.throws ? seen && seen->code() == errc::task_failed : !seen;
  if (ran && !ahead.certain.empty())
    fail(next.name + "it ran, in place of: " + make_error_code(*ahead.certain.begin()).message());
  if (!ran && !seen)
    fail(next.name + "it threw, and yet succeeded");
  if (!ran && !ahead.possible.contains(static_cast<errc>(seen->code().value())))
    fail(next.name + "it failed for no good reason: " + seen->what());

  commands_run_ += ran ? 1U : 0U;
  for (const touch& each : next.touches) {
    shadow& target = *each.target;
    const bool writes = each.mode == access_mode::write || each.mode == access_mode::overwrite;
    if (each.mode == access_mode::overwrite)
      std::ranges::fill(target.cells, std::nullopt);
    if (ran)
      replay_work(next, each);
    target.changed = target.changed || each.mode != access_mode::read;
    if (writes && next.declared)
      target.failed = seen.has_value();
  }
}

void history::replay_work(const command& next, const touch& work) {
  shadow& target = *work.target;
  for (const auto [at, seen] : work.looks)
    sights_[seen] = {&next, &target, at, target.cells[at]};
  for (const std::size_t at : work.writes) {
    target.cells[at].emplace().fill(work.value);
    if (work.source)
      target.cells[at] = work.source->cells[work.source_cell];
  }
}

} // namespace troupe::model::paging
