#include "examples/script/backlog.hpp"

#include <algorithm>
#include <unordered_set>

namespace script {
namespace {

bool is_held(const backlog::work& each) {
  return each.held_by != nullptr && !each.held_by->is_released();
}

} // namespace

void backlog::add(work started) {
  work_.push_back(std::move(started));
  if (work_.size() >= forget_at_)
    forget_finished();
}

bool backlog::is_moving() {
  forget_finished();

  // What the stuck work so far will write, and what it will touch at all.
  std::unordered_set<resource> written;
  std::unordered_set<resource> touched;
  for (const work& each : work_) {
    const auto is_touched = [&](resource one) { return touched.contains(one); };
    const bool is_stuck =
        is_held(each) ||
        std::ranges::any_of(each.reads, [&](resource read) { return written.contains(read); }) ||
        std::ranges::any_of(each.writes, is_touched) ||
        std::ranges::any_of(each.follows, is_touched);
    if (!is_stuck)
      return true;
    written.insert(each.writes.begin(), each.writes.end());
    touched.insert(each.writes.begin(), each.writes.end());
    touched.insert(each.reads.begin(), each.reads.end());
  }
  return false;
}

std::vector<std::string> backlog::holds() const {
  std::vector<std::string> lines;
  for (const work& each : work_)
    if (is_held(each))
      lines.push_back(each.held_by->line());
  return lines;
}

void backlog::release_holds() {
  for (const work& each : work_)
    if (is_held(each))
      each.held_by->release();
}

void backlog::forget_finished() {
  std::erase_if(work_, [](const work& each) { return !is_held(each) && each.is_finished(); });
  forget_at_ = 2 * work_.size();
}

} // namespace script
