#include "actors/mover/file.hpp"

#include "troupe/error.hpp"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <cerrno>

namespace troupe::detail {

file::~file() {
  if (descriptor_ >= 0)
    close(descriptor_);
}

bool file::read(std::size_t offset, std::span<std::byte> to) const {
  for (std::size_t done = 0; done < to.size();) {
    const ssize_t got =
        pread(descriptor_, &to[done], to.size() - done, static_cast<off_t>(offset + done));
    if (got == 0)
      return false;
    if (got < 0 && errno != EINTR)
      fail("read");
    done += got < 0 ? 0 : static_cast<std::size_t>(got);
  }
  return true;
}

void file::write(std::size_t offset, std::span<const std::byte> from) const {
  for (std::size_t done = 0; done < from.size();) {
    const ssize_t put =
        pwrite(descriptor_, &from[done], from.size() - done, static_cast<off_t>(offset + done));
    if (put < 0 && errno != EINTR)
      fail("write");
    done += put < 0 ? 0 : static_cast<std::size_t>(put);
  }
}

void file::fail(const char* verb) const {
  const std::error_code why{errno, std::generic_category()};
  throw error{errc::io_failed, fmt::format("cannot {} {}: {}", verb, title_, why.message())};
}

} // namespace troupe::detail
