#include "tests/model/paging/source_file.hpp"

#include "tests/model/supervisor.hpp"

#include <vector>

namespace troupe::model::paging {

source_file::source_file(std::size_t bytes) : file_(std::tmpfile(), std::fclose) {
  std::vector<std::uint8_t> all(bytes);
  for (std::size_t offset = 0; offset < bytes; ++offset)
    all[offset] = byte_at(offset);
  if (!file_ || std::fwrite(all.data(), 1, bytes, file_.get()) != bytes ||
      std::fflush(file_.get()) != 0)
    fail("the file to load from cannot be written");
}

std::string source_file::path() const {
  return "/proc/self/fd/" + std::to_string(fileno(file_.get()));
}

} // namespace troupe::model::paging
