#include "runtime/core/writers.hpp"

namespace troupe::detail {
namespace {

extent contents_of(const block& written) noexcept {
  return {written.memory.begin, written.memory.begin + written.requested_bytes};
}

} // namespace

void note_writer(block& touched, const std::shared_ptr<const outcome>& result) noexcept {
  for_each_wrap_write(touched, [&](wrap_write& earlier) {
    if (touched.memory.covers(earlier.memory))
      earlier.replaced.set();
  });
  if (touched.purpose != block_purpose::wrapped || touched.aliases == nullptr) {
    touched.writer = result;
    return touched.by_wraps.weed();
  }

  const auto write = nofail([&] {
    return std::make_shared<wrap_write>(touched.memory, result, touched.aliases->listing);
  });
  const auto& ranges = touched.aliases->writes;
  for (const auto& each : ranges)
    (each == ranges.front() ? each->own : each->by_later).add(write);
  for (const aliases::owner& each : touched.aliases->buffers) {
    if (touched.memory.covers(contents_of(*each.record)))
      each.record->writer.reset();
    each.record->by_wraps.add(write, ranges.front());
  }
}

} // namespace troupe::detail
