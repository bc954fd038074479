// Waiters that commit pages of a sparse buffer.

#include "actors/device/admission.hpp"
#include "actors/device/paging/pager.hpp"
#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {
namespace {

error dropped_error() {
  return {errc::cancelled, "the sparse buffer was dropped while a commit was waiting"};
}

} // namespace

void admission::refuse_commits_of(const sparse_block& dropped) {
  if (dropped.commits.get() == 0)
    return;
  for (const std::uint64_t number : queue_.select(
           [&](const waiter& each) { return each.commit && each.commit->block.get() == &dropped; }))
    remove(number)->answer->fail(dropped_error());
}

/// Works out what it has yet to get. If that is nothing, it answers it and returns false.
bool admission::measure_commit(waiter& request) {
  const std::optional<std::size_t> missing = pager_->sparse().missing_bytes(*request.commit);
  request.total_bytes = missing.value_or(0);
  if (!missing)
    request.answer->fail(dropped_error());
  else if (*missing == 0)
    pager_->sparse().commit(request, 0);
  else if (const auto hopeless = never_fits(*missing, request.budget.get()))
    refuse(request, *hopeless, errors_.usage_text());
  else
    return true;
  return false;
}

/// Other commits and decommits change what it needs. Returns whether they have.
bool admission::measure_commit_again(queued& next) {
  if (pager_->sparse().missing_bytes(*next.request->commit) == next.request->total_bytes)
    return false;
  const hold_back hold = next.hold;
  if (auto request = remove(next.request->number); measure_commit(*request))
    enqueue({std::move(request), hold});
  return true;
}

/// Makes a commit's pages ready.
admission::attempt admission::take_pages(const waiter& request) {
  sparse_table& sparse = pager_->sparse();
  const std::vector<extent> pages = sparse.unmapped_pages(*request.commit);
  const std::pair charge{request.budget.get(), request.total_bytes};
  const std::optional<std::size_t> short_bytes = shed_for_pages(
      {&charge, request.budget ? 1U : 0U}, pages.empty() ? 0 : pages.size() * pages.front().size());
  if (!short_bytes)
    return heap_set::delay::borrower;
  if (*short_bytes != 0 && memory_.is_any_busy())
    return shortage{errc::would_block, "queued work still holds memory that may serve it"};
  if (*short_bytes != 0)
    return shortage{errc::out_of_memory,
                    "its pages do not fit beside the heaps and the other pages"};

  status mapped = sparse.make_ready(*request.commit, pages);
  if (mapped.code == status::out_of_memory) {
    if (!shed_all())
      return heap_set::delay::borrower;
    mapped = sparse.make_ready(*request.commit, pages);
  }
  if (mapped.code == status::out_of_memory)
    return shortage{errc::out_of_memory, "the driver has no more [" + mapped.text() + "]",
                    shortage::by_driver};
  if (!mapped)
    return device_.fail(mapped, "committing " + format_bytes(request.total_bytes));
  return blocks{};
}

} // namespace troupe::detail
