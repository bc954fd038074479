// Any bytes are either refused, or give a table that the packer can rely on and that survives being
// written and read again.

#include "tests/fuzz/require.hpp"
#include "tools/output/failure.hpp"
#include "tools/plan/buffers.hpp"

#include <set>
#include <sstream>
#include <tuple>

namespace fuzz {
namespace {

plan::buffers parse(const std::string& text) {
  std::istringstream input{text};
  return plan::read_buffers(input, 256);
}

void check_consistency(const plan::buffers& table) {
  const std::set<std::string> ids{table.ids.begin(), table.ids.end()};
  require(ids.size() == table.items.size() && !ids.contains(""), "each buffer has its own id");
  require(table.rows.size() == table.items.size(), "each buffer has a row");
  std::size_t bytes = 0;
  for (const troupe::packing_item& item : table.items) {
    require(item.lower <= item.upper, "no lifetime ends before it starts");
    require(bytes + item.bytes >= bytes, "the sizes add up to less than 2^64");
    bytes += item.bytes;
  }
  require(plan::peak_live_bytes(table.items) <= bytes, "the peak is at most the sum");
}

void check_round_trip(const plan::buffers& table) {
  plan::offsets placed(table.items.size());
  for (std::size_t index = 0; index < placed.size(); index += 2)
    placed[index] = index * 256;
  const plan::buffers again = parse(plan::to_csv(table, placed)); // A refusal here is a finding.
  require(again.ids == table.ids, "the output has the input's ids");
  const auto fields = [](const troupe::packing_item& item) {
    return std::tuple{item.lower, item.upper, item.bytes, item.accesses};
  };
  for (std::size_t index = 0; index < placed.size(); ++index)
    require(fields(again.items[index]) == fields(table.items[index]),
            "the output has the input's numbers");
}

} // namespace
} // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  plan::buffers table;
  try {
    table = fuzz::parse({data, data + size});
  } catch (const tools::failure& why) {
    fuzz::require(why.code() == tools::exit_code::bad_input, "a refusal blames the input");
    return 0;
  }
  fuzz::check_consistency(table);
  fuzz::check_round_trip(table);
  return 0;
}
