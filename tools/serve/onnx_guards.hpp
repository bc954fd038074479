#pragma once

#include "tools/serve/onnx_preconditions.hpp"

#include <onnx/onnx_pb.h>

namespace serve {

/// Checks one node's inputs just before the node runs.
struct guard {
  struct input {
    std::size_t position = 0; ///< Among the node's.
    bool may_be_empty = false;
    bool as_shape = false; ///< Whether the guard gets a `Shape` of it instead.
  };

  /// Throws a `refusal` if the node must not run. Gives the shape of the guard's first input.
  void Compute(OrtKernelContext* context) const;

  std::string operator_name;
  precondition wanted;
  attributes node;
  std::vector<input> inputs;
  std::vector<operand> weights; ///< By position, those that are known only by their shapes.
};

/// Some of ONNX Runtime's kernels end the process on inputs that they cannot handle, and a client's
/// values can produce those anywhere in a graph. This puts a guard before each such node:
///
///     y = Div(a, b)   becomes   y = Div(Reshape(a, Guard(a, b)), b)
///
/// The `Reshape` copies nothing, and makes the node wait for its guard. Guards run on the host,
/// so on a GPU they get `Shape(a)` for `a` unless they need its values.
class guards : Ort::CustomOpBase<guards, guard> {
public:
  guards() { domain_.Add(this); }
  guards(const guards&) = delete;
  guards& operator=(const guards&) = delete;

  /// Rewrites a model in place. Guards would keep the engine from fusing nodes, and would
  /// miss those that it makes of functions, so give it a model that has been optimised.
  void insert(onnx::ModelProto& model, bool on_gpu);

  /// For the session that loads that model, which this must outlive.
  [[nodiscard]] OrtCustomOpDomain* domain() const { return domain_; }

private:
  // The engine calls these.
  friend CustomOpBase;
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const;
  static const char* GetName() { return "Guard"; }
  static std::size_t GetInputTypeCount() { return 1; }
  static std::size_t GetOutputTypeCount() { return 1; }
  static auto GetInputType(std::size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static auto GetOutputType(std::size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64; }
  static auto GetInputCharacteristic(std::size_t) { return INPUT_OUTPUT_VARIADIC; }
  static bool GetVariadicInputHomogeneity() { return false; }

  Ort::CustomOpDomain domain_{"troupe"};
  std::vector<guard> all_; ///< A guard's node holds its index here.
};

} // namespace serve
