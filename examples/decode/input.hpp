#pragma once

#include <nlohmann/json.hpp>
#include <spdlog/fmt/fmt.h>

#include <filesystem>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace decode {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> why, Args&&... args) {
  throw std::runtime_error{fmt::format(why, std::forward<Args>(args)...)};
}

/// Calls `read`, and says in any error what was being read.
template <class Read>
auto reading(const std::string& place, Read read) try {
  return read();
} catch (const nlohmann::json::exception& why) {
  const std::string_view message = why.what(); // It starts with the library's code for the error.
  refuse("{}: {}", place, message.substr(message.find("] ") + 2));
} catch (const std::exception& why) {
  refuse("{}: {}", place, why.what());
}

inline std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  if (!file || is_directory(path))
    throw std::system_error{file ? EISDIR : errno, std::generic_category()};
  return file;
}

/// The JSON library's own conversion would take -1 and 2.5 too.
inline std::size_t whole_number(const nlohmann::json& value, std::string_view name,
                                std::size_t least = 0,
                                std::size_t most = std::numeric_limits<std::size_t>::max()) {
  if (!value.is_number_unsigned() || value < least || value > most)
    refuse("{} must be a whole number from {} to {}, not {}", name, least, most,
           value.is_primitive() ? value.dump() : fmt::format("an {}", value.type_name()));
  return value;
}

} // namespace decode
