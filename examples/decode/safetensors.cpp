#include "examples/decode/safetensors.hpp"

#include "examples/decode/input.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace decode {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::uint64_t longest_header = 100'000'000; // The format's own bound.

tensor_entry read_entry(const nlohmann::json& given, std::size_t start, std::size_t file_bytes) {
  const nlohmann::json& offsets = given.at("data_offsets");
  const std::size_t begin = whole_number(offsets.at(0), "its first offset");
  const std::size_t end = whole_number(offsets.at(1), "its second offset", begin);
  if (end > file_bytes - start)
    refuse("the file is cut short: this ends at byte {} of the data, which has {}", end,
           file_bytes - start);
  tensor_entry entry{given.at("dtype"), {}, {start + begin, end - begin}};
  for (const nlohmann::json& extent : given.at("shape"))
    entry.shape.push_back(whole_number(extent, "an extent"));
  return entry;
}

void check_disjoint(const std::map<std::string, tensor_entry>& tensors) {
  std::multimap<std::size_t, std::string> by_offset;
  for (const auto& [name, entry] : tensors)
    if (entry.bytes.count != 0)
      by_offset.emplace(entry.bytes.offset, name);
  const auto clash = std::adjacent_find(by_offset.begin(), by_offset.end(), [&](auto& a, auto& b) {
    return a.first + tensors.at(a.second).bytes.count > b.first;
  });
  if (clash != by_offset.end())
    refuse("{} and {} overlap", clash->second, std::next(clash)->second);
}

} // namespace

std::map<std::string, tensor_entry> read_header(const std::filesystem::path& path) {
  std::ifstream file = open_file(path);
  const std::size_t file_bytes = file_size(path);
  std::uint64_t length = 0;
  if (!file.read(reinterpret_cast<char*>(&length), sizeof length))
    refuse("the file is cut short: it has {} bytes", file_bytes);
  if (length > longest_header || file.peek() != '{')
    refuse("this is not a safetensors file");
  std::string text(length, '\0');
  if (!file.read(text.data(), std::ssize(text)))
    refuse("the file is cut short: it has {} bytes, and its header needs {}", file_bytes, length);

  const auto header = reading("its header", [&] { return nlohmann::json::parse(text); });
  std::map<std::string, tensor_entry> tensors;
  for (const auto& item : header.items())
    if (item.key() != "__metadata__")
      tensors[item.key()] = reading(
          item.key(), [&] { return read_entry(item.value(), sizeof length + length, file_bytes); });
  check_disjoint(tensors);
  return tensors;
}

} // namespace decode
