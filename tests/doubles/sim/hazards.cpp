#include "tests/doubles/sim/hazards.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {

std::string to_string(const user& who) {
  return fmt::format("{} on stream {}", who.function, who.finish.stream);
}

std::optional<std::string> hazards::conflict(access touch, const vector_clock& after) const {
  std::optional<std::string> found;
  const auto consider = [&](const user& earlier, access its_touch) {
    if (!found && !after.covers(earlier.finish) && !host_.covers(earlier.finish))
      found = to_string(earlier) + ", which " + to_string(its_touch);
  };
  history_.visit(touch.bytes, [&](range part, const history& past) {
    consider(past.writer, {access::writes, part});
    if (touch.mode == access::writes)
      for (const user& reader : past.readers)
        consider(reader, {access::reads, part});
  });
  return found;
}

void hazards::note(access touch, const user& who) {
  if (touch.mode == access::writes) {
    history_.assign(touch.bytes, {.writer = who, .readers = {}});
    return;
  }
  history_.update(touch.bytes, [&](history& past) {
    std::erase_if(past.readers, [&](const user& reader) {
      return reader.finish.stream == who.finish.stream || host_.covers(reader.finish);
    });
    past.readers.push_back(who);
  });
}

} // namespace troupe::sim
