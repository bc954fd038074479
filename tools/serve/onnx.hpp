#pragma once

#include "tools/serve/model.hpp"
#include "tools/serve/onnx_optimiser.hpp"

#include <stop_token>
#include <string>

namespace serve {

/// Where ONNX Runtime gets its memory.
enum class engine_memory {
  troupe,
  own_arena, ///< Outside every limit and budget. It is there to compare with.
};

struct onnx_options {
  std::string name;
  troupe::stream stream; ///< Any of the device's. On a GPU, every run is on this one.
  engine_memory memory = engine_memory::troupe;
  bool evictable = false;
  std::stop_token stop{};
};

/// Throws if this build cannot run ONNX models there.
void check_onnx_runs_on(troupe::place where);

/// Makes a session, with its weights in a region. One thread at a time may call this. Throws a
/// `troupe::error` for want of memory, or if the model cannot be loaded, has an input or output
/// that is not a tensor of numbers, or `stop` is set.
std::unique_ptr<model> load_onnx(const optimised_model& source, const onnx_options& wanted);

} // namespace serve
