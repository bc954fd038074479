#include "actors/mover/source_file.hpp"

#include "troupe/error.hpp"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace troupe::detail {
namespace {

using namespace std::chrono_literals;

/// The longest that Linux gives two writes the same time.
constexpr auto clock_tick = 11ms;

std::chrono::nanoseconds written_at(const struct stat& facts) noexcept {
  return std::chrono::seconds{facts.st_mtim.tv_sec} +
         std::chrono::nanoseconds{facts.st_mtim.tv_nsec};
}

source_file::version version_of(const struct stat& facts) noexcept {
  return {facts.st_dev, facts.st_ino, facts.st_size, written_at(facts).count()};
}

[[noreturn]] void refuse_file(const std::string& path, const std::string& reason) {
  throw error{errc::invalid_argument, fmt::format("cannot load \"{}\": {}", path, reason)};
}

// Without the last flag, a pipe would block until it had a writer.
file open_to_read(const std::string& path) {
  std::string title = '"' + path + '"';
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    refuse_file(path, std::generic_category().message(errno));
  return {descriptor, std::move(title)};
}

} // namespace

source_file::source_file(const std::string& path) : file_(open_to_read(path)) {
  struct stat facts {};
  if (fstat(file_.descriptor(), &facts) != 0)
    refuse_file(path, std::generic_category().message(errno));
  if (!S_ISREG(facts.st_mode))
    refuse_file(path, "it is not a regular file");
  opened_as_ = version_of(facts);

  // Otherwise the next write might not change its time, and would go unseen.
  const auto age = std::chrono::system_clock::now().time_since_epoch() - written_at(facts);
  if (age > -clock_tick && age < clock_tick)
    std::this_thread::sleep_for(clock_tick - age);
}

// A write changes the file's time before its bytes, so one look afterwards is enough.
void source_file::read(std::size_t offset, std::span<std::byte> to) const {
  const bool is_whole = file_.read(offset, to);
  struct stat facts {};
  if (fstat(file_.descriptor(), &facts) != 0)
    file_.fail("read");
  if (!is_whole || version_of(facts) != opened_as_)
    throw error{errc::contents_lost,
                fmt::format("{} has been {} since it was loaded", file_.title(),
                            !is_whole || facts.st_size < std::get<2>(opened_as_) ? "cut short"
                                                                                 : "rewritten")};
}

} // namespace troupe::detail
