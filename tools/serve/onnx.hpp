#pragma once

#include "tools/serve/model.hpp"

#include <string>

namespace serve {

/// Where ONNX Runtime gets its memory.
enum class engine_memory {
  troupe,
  own_arena, ///< Outside every limit and budget. It is there to compare with.
};

/// Serves an ONNX file on the CPU. One in a process.
/// Throws if the file cannot be loaded, or has an input or output that is not a tensor of numbers.
std::unique_ptr<model> load_onnx(const std::string& file, const troupe::device& cpu,
                                 engine_memory source);

} // namespace serve
