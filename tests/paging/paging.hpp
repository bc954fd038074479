#pragma once

#include "tests/paging/file_calls.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/launch.hpp"
#include "troupe/troupe.hpp"

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <tuple>

namespace troupe::testing {

using namespace std::chrono_literals;

/// A size that every back end's pages divide.
inline constexpr std::size_t unit = 2 * mib;

/// The most that one copy between a disk and a GPU moves.
inline constexpr std::size_t staging_bytes = 4 * mib;

/// Bytes that differ for each seed, and repeat at no power of two.
bytes pattern(unsigned seed, std::size_t count = unit);

/// Passes once `condition` holds. For figures that follow a drop, whose end no future reports.
::testing::AssertionResult eventually(const std::function<bool()>& condition);

/// The files in this process that are open and have no name, as paths that `stat` takes.
std::vector<std::filesystem::path> unlinked_files();

/// A task that does nothing with what it declares.
template <class... Accesses>
mark touch(const stream& on, const task_options& options, const Accesses&... accesses) {
  return on.submit(
      options, [](task&) {}, std::vector<access>{accesses...});
}

template <std::derived_from<access>... Accesses>
mark touch(const stream& on, const Accesses&... accesses) {
  return touch(on, task_options{}, accesses...);
}

inline void copy_bytes(task& t, view<const std::byte> from, view<std::byte> to) {
  launch_copy(t, to.data(), from.data(), from.size());
}

/// A task that has started, and whose work on one access lasts until it is released or destroyed.
class busy {
public:
  busy(const stream& on, const access& declared);
  busy(const busy&) = delete;
  busy& operator=(const busy&) = delete;
  ~busy() { release(); }

  void release() const { gate_.open(); }

private:
  gate gate_;
};

/// Keeps a stream from issuing what is submitted after this. A `hold` does that only on the CPU.
class backlog {
public:
  explicit backlog(const stream& on) {
    on.submit([until = gate_](task&) { until.wait(); });
  }

  backlog(const backlog&) = delete;
  backlog& operator=(const backlog&) = delete;
  ~backlog() { release(); }

  void release() const { gate_.open(); }

private:
  gate gate_;
};

/// A region of one buffer.
struct model {
  region all;
  buffer data;

  [[nodiscard]] bool resident() const { return all.stats().resident_bytes == data.size(); }
};

/// Regions and sparse buffers, on the device named, with the shortcut on or off. Each executable
/// that links the suite defines the first two members and chooses the devices.
class paging : public ::testing::TestWithParam<std::tuple<const char*, bool>> {
protected:
  void SetUp() override;
  void TearDown() override;

  paging();
  ~paging() override;

  /// Starts a runtime in place of any earlier one, with a limit of so many units and three streams.
  /// Unless the test says when, no waiter gives way for the time that has passed.
  void start(std::size_t units, config settings = {});

  /// Expects that the limit was never passed, and that no page or saved copy is left.
  void stop();

  [[nodiscard]] bool on_cpu() const { return dev.place().kind == device_kind::cpu; }
  [[nodiscard]] std::size_t page() const { return on_cpu() ? 64 * kib : 2 * mib; }

  /// Waits until nothing is queued or pending.
  void settle() const;

  /// Gives the actors the turns that they would need to do what a test expects them not to.
  void flush() const;

  /// Makes a file that was last written an hour ago, so that no clock is too coarse for a change.
  [[nodiscard]] std::string file_of(const bytes& contents);

  /// Resident, with `pattern(seed)`, which no file or saved copy has.
  [[nodiscard]] model changed(std::string_view name, unsigned seed,
                              region_options options = {}) const;

  /// Not yet resident, with `pattern(seed)` in a file.
  [[nodiscard]] model on_file(std::string_view name, unsigned seed, region_options options = {});

  /// Whether a download gives `pattern(seed)`.
  [[nodiscard]] ::testing::AssertionResult has_pattern(const buffer& data, unsigned seed) const;

  std::filesystem::path folder; ///< For files and for spilling. `file_calls` watches it.
  std::optional<runtime> rt;
  device dev;
  stream s1;
  stream s2;
  stream s3;

private:
  std::size_t limit_bytes_ = 0;
  int files_made_ = 0;
};

/// For what the CPU does not have: graphs, `record` and pinned copies.
class gpu_paging : public paging {};

#define TROUPE_RUN_PAGING_ON(prefix, suite, device_name)                                           \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      prefix, suite, ::testing::Combine(::testing::Values(device_name), ::testing::Bool()),        \
      [](const auto& run) { return std::get<1>(run.param) ? "shortcut" : "messages"; })

} // namespace troupe::testing
