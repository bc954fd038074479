#include "tests/doubles/sim/contents.hpp"

#include <cstring>
#include <utility>

namespace troupe::sim {

void contents::fill(range to, unsigned char byte) {
  if (to.empty())
    return;
  if (on_device(to.begin))
    runs_.assign(to, {.bytes = nullptr, .repeated = byte});
  else
    std::memset(pointer_to(to.begin), byte, to.size());
}

void contents::copy(address to, range from) {
  if (from.empty())
    return;
  if (on_device(to) && on_device(from.begin))
    copy_runs(to, from);
  else if (on_device(to))
    upload(to, from);
  else if (on_device(from.begin))
    download(to, from);
  else
    std::memcpy(pointer_to(to), pointer_to(from.begin), from.size());
}

bool contents::is_written(range where) const {
  std::size_t written = 0;
  runs_.visit(where, [&](range part, const run&) { written += part.size(); });
  return !on_device(where.begin) || written == where.size();
}

void contents::upload(address to, range from) {
  const auto* first = static_cast<const unsigned char*>(pointer_to(from.begin));
  auto bytes = std::make_shared<const std::vector<unsigned char>>(first, first + from.size());
  runs_.assign(bytes_at(to, from.size()), {.bytes = std::move(bytes), .origin = to});
}

void contents::download(address to, range from) const {
  std::memset(pointer_to(to), garbage, from.size());
  runs_.visit(from, [&](range part, const run& source) {
    void* target = pointer_to(to + (part.begin - from.begin));
    if (source.bytes)
      std::memcpy(target, source.bytes->data() + (part.begin - source.origin), part.size());
    else
      std::memset(target, source.repeated, part.size());
  });
}

void contents::copy_runs(address to, range from) {
  const address shift = to - from.begin; // Wraps around for a copy downwards, and back when added.
  std::vector<std::pair<range, run>> copies;
  runs_.visit(from, [&](range part, run source) {
    source.origin += shift;
    copies.emplace_back(bytes_at(part.begin + shift, part.size()), std::move(source));
  });
  discard(bytes_at(to, from.size()));
  for (auto& [part, source] : copies)
    runs_.assign(part, std::move(source));
}

} // namespace troupe::sim
