// The steps that have troupe fill or copy a cell.

#include "tests/model/paging/client.hpp"

#include <algorithm>
#include <numeric>

namespace troupe::model::paging {
namespace {

template <class Fn>
void expect_uncommitted(Fn transfer) {
  try {
    transfer();
  } catch (const error& why) {
    if (why.code() == errc::invalid_argument)
      return;
    throw;
  }
  throw std::logic_error{"a transfer was accepted for a range that is not committed"};
}

} // namespace

void client::fill_or_upload(const step& next) {
  const stream& on = stage_.streams[next.stream];
  item& target = *slots_[next.operands[0].index];
  const access_mode mode = next.operands[0].mode;
  const std::size_t at = next.shape % target.offsets.size();
  if (mode == access_mode::use && !may_use(next, at))
    return;

  // An overwrite of a part is a write.
  const bool whole = mode == access_mode::overwrite && next.variant && !target.sparse;
  touch noted{.target = target.model,
              .mode = mode == access_mode::overwrite && !whole ? access_mode::write : mode,
              .writes = {at},
              .value = byte_of(target.model->owner, next.shape)};
  if (whole) {
    noted.writes.resize(target.offsets.size());
    std::iota(noted.writes.begin(), noted.writes.end(), 0);
  }
  const auto transfer = [&] {
    const access to = access_to(target.real(), mode, whole ? range{} : target.cell_range(at));
    return next.what == operation::fill ? on.fill(to, noted.value)
                                        : on.upload(to, std::vector(sizeof(cell), noted.value));
  };
  if (!target.present[at])
    return expect_uncommitted(transfer);
  if (target.home)
    target.home->changed = true;
  note({.touches = {noted}}, transfer());
}

void client::copy(const step& next) {
  item& target = *slots_[next.operands[0].index];
  item& source = *slots_[next.operands[1].index];
  const std::size_t to = next.shape % target.offsets.size();
  const std::size_t from = next.shape / 16 % source.offsets.size();
  // Memory with no budget may hold a tenant's bytes, which a copy would make its own.
  const std::size_t owner = target.model->owner;
  if (&target == &source || source.model->owner != owner || (owner == 0 && plan_.tenants) ||
      pages_needed(target) + pages_needed(source) > plan_.room_pages)
    return;

  const auto transfer = [&] {
    return stage_.streams[next.stream].copy(write(target.real(), target.cell_range(to)),
                                            read(source.real(), source.cell_range(from)));
  };
  if (!target.present[to] || !source.present[from])
    return expect_uncommitted(transfer);
  if (target.home)
    target.home->changed = true;
  const touch written{.target = target.model,
                      .mode = access_mode::write,
                      .writes = {to},
                      .source = source.model,
                      .source_cell = from};
  note({.touches = {{source.model}, written}}, transfer());
}

void client::download(const step& next) {
  item& source = *slots_[next.operands[0].index];
  const std::size_t at = next.shape % source.offsets.size();
  const auto transfer = [&] {
    return stage_.streams[next.stream].download(
        read<std::uint8_t>(source.real(), source.cell_range(at)));
  };
  if (!source.present[at])
    return expect_uncommitted(transfer);

  cell* seen = new_sight();
  const auto outcome = [seen, judged = !plan_.abrupt,
                        answer = std::make_shared<decltype(transfer())>(transfer())] {
    answer->wait();
    if (answer->error() != nullptr)
      return std::optional{*answer->error()};
    if (judged) // A shutdown takes the pinned memory away.
      std::ranges::copy(answer->get(), seen->begin());
    return std::optional<error>{};
  };
  note({.touches = {{source.model, access_mode::read, {{at, seen}}}}, .outcome = outcome}, {});
}

} // namespace troupe::model::paging
