#pragma once

#include "troupe/detail/output_file.hpp"

#include <spdlog/fmt/fmt.h>

#include <cassert>
#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace troupe::detail {

/// Writes plain data in Python's pickle protocol 4, with only the opcodes that PyTorch's viewer
/// knows. A dictionary takes keys and values in turn.
class pickler {
public:
  explicit pickler(output_file& to) : to_(to) { to_.write("\x80\x04"); }

  void finish() { to_.write("."); }

  template <std::invocable Fn>
  void dict(Fn entries) {
    to_.write("}(");
    entries();
    to_.write("u");
  }

  template <std::invocable Fn>
  void list(Fn items) {
    to_.write("](");
    items();
    to_.write("e");
  }

  template <class Value>
  void entry(const char* key, const Value& value) {
    put(key);
    put(value);
  }

  /// Each literal is spelled once, and then referred to. @pre There are at most 256, all short.
  void put(const char* literal) {
    const auto [known, is_new] = memo_.try_emplace(literal, memo_.size());
    assert(known->second < 256 && known->first.size() < 256);
    if (is_new)
      to_.write(
          fmt::format("\x8c{:c}{}\x94", static_cast<char>(known->first.size()), known->first));
    else
      to_.write(fmt::format("h{:c}", static_cast<char>(known->second)));
  }

  /// @pre It is UTF-8.
  void put(const std::string& text) {
    to_.write("X");
    put_bytes(text.size(), 4);
    to_.write(text);
  }

  void put(bool flag) { to_.write(flag ? "\x88" : "\x89"); }

  void put(std::uint64_t number) {
    number = std::min(number, largest);
    const bool is_short = number < std::uint64_t{1} << 31;
    to_.write(is_short ? "J" : "\x8a\x08");
    put_bytes(number, is_short ? 4 : 8);
  }

  void put(std::pair<std::uint64_t, std::uint64_t> tuple) {
    put(tuple.first);
    put(tuple.second);
    to_.write("\x86");
  }

private:
  void put_bytes(std::uint64_t number, int count) {
    for (; count > 0; --count, number >>= 8)
      to_.write(fmt::format("{:c}", static_cast<char>(number)));
  }

  /// The viewer has signed numbers of 8 bytes. Only the size of a refused request could be more.
  static constexpr std::uint64_t largest = ~std::uint64_t{0} >> 1;

  output_file& to_;
  std::map<std::string_view, std::size_t> memo_;
};

} // namespace troupe::detail
