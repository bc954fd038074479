#pragma once

// The last writes to a block's memory, whose failures its readers share.

#include "actors/heap/aliases.hpp"

#include <memory>

namespace troupe::detail {

/// Visits the writes through wraps that overlap the block.
template <class Fn>
void for_each_wrap_write(const block& touched, Fn visit) {
  if (touched.purpose != block_purpose::wrapped || touched.aliases == nullptr)
    return touched.by_wraps.for_each(visit);
  touched.aliases->writes.front()->by_later.for_each(visit);
  for (const auto& each : touched.aliases->writes)
    each->own.for_each(visit);
}

/// Visits the outcome of each write that has not been wholly replaced.
template <class Fn>
void for_each_writer(block& touched, Fn visit) {
  const auto visit_own = [&](const block& each) {
    if (each.writer)
      visit(each.writer);
  };
  if (touched.purpose == block_purpose::wrapped)
    for_each_block(touched, visit_own);
  else
    visit_own(touched);
  for_each_wrap_write(touched, [&](const wrap_write& each) { visit(each.result); });
}

/// Notes a write, which replaces those that it covers.
void note_writer(block& touched, const std::shared_ptr<const outcome>& result) noexcept;

} // namespace troupe::detail
