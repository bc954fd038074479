#pragma once

// What the rows of the paging benchmark share.

#include "troupe/troupe.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace paging {

using microseconds = std::chrono::duration<double, std::micro>;

inline constexpr std::size_t mib = std::size_t{1} << 20U;

struct settings {
  std::string device;
  bool quick = false;
  std::string weights{}; ///< A file of `most_layers` layers, which the page cache has.

  static constexpr std::size_t most_layers = 32;

  [[nodiscard]] bool on_cpu() const { return device == "cpu"; }
  [[nodiscard]] std::size_t layer_bytes() const { return (quick ? 2 : 8) * mib; }
  [[nodiscard]] int rounds() const { return quick ? 3 : 11; }
};

/// A runtime with a limit. Ends the program if that was ever passed.
struct scene {
  scene(const settings& given, std::size_t limit_bytes);
  scene(const scene&) = delete;
  scene& operator=(const scene&) = delete;
  ~scene();

  troupe::runtime rt;
  troupe::device dev = rt.device();
  troupe::stream compute = dev.make_stream();
};

/// A region with a buffer for each layer of the file of weights, in order.
struct model {
  model(const settings& given, const scene& at, std::size_t count);

  /// Writes every layer, so that the file no longer has them.
  void change(const scene& at);

  troupe::region all;
  std::vector<troupe::buffer> layers;
};

/// What a layer's task does: on the CPU it sums so many words of its weights, starting again at
/// their end, and on a GPU it launches a kernel of so many nanoseconds.
struct work {
  std::size_t amount = 0;

  void operator()(troupe::task& t, troupe::view<const std::uint64_t> weights) const;
};

/// Submits a task for each layer, and does not wait.
void queue_pass(const scene& at, const std::vector<troupe::buffer>& layers, work each = {});

struct target {
  enum { at_most, at_least } sense;
  double bound;
};

/// Prints a row with its verdict. `detail` has the figures behind it.
void report(const std::string& name, double figure, target wanted, const std::string& detail = {});

// The rows that count.
void count_syncs(const settings&);
void count_bytes_written(const settings&);
void count_switches(const settings&);
void count_loads_in_a_loop(const settings&);
void count_cache_memory(const settings&);

// The rows that time.
void time_restores(const settings&);
void time_overlap(const settings&);
void time_what_fits(const settings&);
void time_scaling(const settings&);

} // namespace paging
