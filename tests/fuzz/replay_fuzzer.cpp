// Any bytes are either refused, or give a trace that the player can rely on.

#include "tests/fuzz/require.hpp"
#include "tools/output/failure.hpp"
#include "tools/replay/trace.hpp"

#include <algorithm>
#include <optional>
#include <sstream>

namespace fuzz {
namespace {

using replay::action;
using replay::event;

std::optional<replay::trace> parse(const std::string& text) {
  std::istringstream input{text};
  replay::progress silent;
  try {
    return replay::read_trace(input, silent, {.live_blocks = 16, .streams = 4});
  } catch (const tools::failure& why) {
    require(why.code() == tools::exit_code::bad_input, "a refusal blames the input");
    require(why.line() <= text.size() + 1, "a refusal names a line of the input");
    return std::nullopt;
  }
}

void check_consistency(const replay::trace& log) {
  std::vector<std::optional<event>> slots(log.slots);
  std::size_t live = 0;
  std::size_t peak = 0;
  std::uint32_t line = 0;
  for (const event& next : log.events) {
    require(next.line > line && next.stream < log.streams, "lines ascend, and streams exist");
    line = next.line;
    if (next.what == action::nothing) {
      require(next.bytes == 0, "a null pointer has no bytes");
      continue;
    }
    std::optional<event>& block = slots.at(next.slot);
    if (next.what == action::allocate) {
      require(!block && live + next.bytes >= live, "a new block has a vacant slot, and room");
      block = next;
      live += next.bytes;
      peak = std::max(peak, live);
    } else {
      require(block && block->bytes == next.bytes, "a free matches its allocation");
      require((block->stream == next.stream) == (next.what == action::free),
              "a free knows whether it crosses streams");
      block.reset();
      live -= next.bytes;
    }
  }
  require(peak == log.peak_live_bytes, "the peak is that of the events");
  std::erase(slots, std::nullopt);
  require(std::ranges::is_permutation(slots, log.leaks, [](auto& a, auto& b) { return a == b; }),
          "the leaks are the blocks that are left");
}

/// As Windows would save the same text, in UTF-16 with CRLF.
void check_resaved(const std::string& text, const std::optional<replay::trace>& log) {
  if (!std::ranges::all_of(text, [](unsigned char c) { return c > 0 && c < 0x80 && c != '\r'; }))
    return;
  std::string wide = "\xff\xfe";
  for (const char c : text)
    wide += c == '\n' ? std::string{'\r', 0, '\n', 0} : std::string{c, 0};
  const std::optional<replay::trace> again = parse(wide);
  require(log ? again && again->events == log->events : !again, "the encoding changes nothing");
}

} // namespace
} // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text{data, data + size};
  const std::optional<replay::trace> log = fuzz::parse(text);
  if (log)
    fuzz::check_consistency(*log);
  fuzz::check_resaved(text, log);
  return 0;
}
