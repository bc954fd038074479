#pragma once

#include <troupe/troupe.hpp>

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace decode {

struct tensor_entry {
  std::string type;
  std::vector<std::size_t> shape;
  troupe::range bytes; ///< Counted from the start of the file.
};

/// Reads a safetensors file's header and nothing more. Throws unless every tensor has bytes of its
/// own within the file.
std::map<std::string, tensor_entry> read_header(const std::filesystem::path& path);

} // namespace decode
