#pragma once

// What the tests need of a kind of device beyond troupe's own API. To test another kind, derive
// from `backend` and add it to `backend_of`.

#include "troupe/config.hpp"
#include "troupe/place.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace troupe::model {

/// The host's own calls to a driver. They throw `std::runtime_error` if it refuses. This class
/// itself is the CPU, which does the work at once and has no streams to pass to the rest.
class backend {
public:
  virtual ~backend() = default;

  /// Readies the simulator, which has just been reset, and the settings for one case.
  virtual void install(std::uint64_t /*seed*/, config& /*settings*/) const {}

  /// Whether it has native streams, and so adopted ones.
  [[nodiscard]] virtual bool has_streams() const { return false; }
  [[nodiscard]] virtual bool has_graphs() const { return has_streams(); }

  /// Whether a task starts while the work of the one before is still queued.
  [[nodiscard]] virtual bool runs_ahead() const { return has_streams(); }

  /// The driver's code for a lack of memory.
  [[nodiscard]] virtual int out_of_memory() const { return 2; }

  virtual void fill(void* stream, void* to, std::uint8_t value, std::size_t bytes) const;
  virtual void copy(void* stream, void* to, const void* from, std::size_t bytes) const;

  /// Runs `fn` on the host in the stream's order, and holds the stream up meanwhile.
  virtual void call(void* /*stream*/, const std::function<void()>& fn) const { fn(); }

  /// Makes the device current, as the calls on its streams need outside a task.
  virtual void choose(int /*index*/) const {}

  [[nodiscard]] virtual void* create_stream() const { return nullptr; }
  virtual void destroy_stream(void* /*stream*/) const {}

  /// Captures what `work` launches, and returns a function that replays it on a stream.
  [[nodiscard]] virtual std::function<void(void* stream)>
  capture(void* /*stream*/, const std::function<void()>& /*work*/) const {
    return {};
  }
};

/// Plays the generation of card that the seed picks.
const backend& xpu_backend();

/// Defined only in a build with HIP.
const backend& hip_backend();

/// Throws `std::invalid_argument` for a kind that this build cannot drive.
const backend& backend_of(place where);

/// The CPU, and the simulated GPUs if they were built.
std::vector<place> default_devices();

} // namespace troupe::model
