#include "examples/serve/onnx_preconditions.hpp"

#include "examples/serve/onnx_checks.hpp"

#include <set>

namespace serve {
namespace {

precondition::positions inputs(std::initializer_list<std::size_t> listed) {
  precondition::positions all;
  for (const std::size_t position : listed)
    all.set(position);
  return all;
}

constexpr bool only_shapes = true;

// tests/serve/sweep_operators.py tries these tables against ONNX's test models. A guard reads only
// tensors, so an input that is a sequence or an optional must be one that may be empty.

const std::set<std::string_view> need_no_guard{
    // clang-format off
    // Element by element.
    "Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "BitShift",
    "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Cast", "Ceil", "Celu", "Cos", "Cosh",
    "DequantizeLinear", "Elu", "Equal", "Erf", "Exp", "Floor", "Gelu", "Greater", "GreaterOrEqual",
    "HardSigmoid", "IsInf", "IsNaN", "LeakyRelu", "Less", "LessOrEqual", "Log", "Max", "Mean",
    "Min", "Mul", "Neg", "Not", "Or", "Pow", "PRelu", "Reciprocal", "Relu", "Round", "Selu",
    "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Tan",
    "Tanh", "ThresholdedRelu", "Where", "Xor", "com.microsoft.Gelu", "com.microsoft.QuickGelu",
    "RegexFullMatch", "StringConcat", "StringSplit",
    // Shapes and selections.
    "Compress", "Concat", "ConstantOfShape", "Expand", "Flatten", "Gather", "GatherElements",
    "Identity", "NonZero", "Reshape", "Scatter", "ScatterElements", "ScatterND", "Shape", "Size",
    "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze",
    // Products and reductions.
    "ArgMax", "ArgMin", "Gemm", "LogSoftmax", "ReduceL1", "ReduceL2", "ReduceLogSum",
    "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
    "ReduceSumSquare", "Softmax", "com.microsoft.FusedGemm",
    // Sequences and optionals.
    "ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement",
    "SequenceConstruct", "SequenceLength",
    // clang-format on
};

/// A detector that finds nothing sends an empty batch through these.
const std::set<std::string_view> take_empty_batches{
    // clang-format off
    "AveragePool", "BatchNormalization", "Conv", "GlobalAveragePool",
    "GlobalMaxPool", "LayerNormalization", "MaxPool", "com.microsoft.FusedConv",
    "com.microsoft.nchwc.AveragePool", "com.microsoft.nchwc.Conv",
    "com.microsoft.nchwc.GlobalAveragePool", "com.microsoft.nchwc.GlobalMaxPool",
    "com.microsoft.nchwc.MaxPool", "com.microsoft.nchwc.ReorderInput",
    "com.microsoft.nchwc.ReorderOutput",
    // clang-format on
};

const std::map<std::string_view, precondition> others{
    {"AffineGrid", {{}, checks::affine_grid}},
    {"Attention", {inputs({4, 5}), checks::attention}}, // A decoder's first step has no past.
    {"Clip", {inputs({0})}},
    {"Col2Im", {{}, checks::col2im}},
    {"ConvTranspose", {inputs({0}), checks::conv_transpose, only_shapes}},
    {"CumSum", {inputs({0})}},
    {"DFT", {{}, checks::dft}},
    {"Div", {inputs({0, 1}), checks::division}},
    {"Dropout", {inputs({0})}},
    {"GatherND", {inputs({1}), checks::gather_nd, only_shapes}},
    {"LSTM", {{}, checks::lstm, only_shapes}},
    {"Loop", {~inputs({0, 1})}},
    {"MatMul", {inputs({0, 1}), checks::matmul, only_shapes}},
    {"MatMulInteger", {{}, checks::matmul, only_shapes}},
    {"MaxUnpool", {{}, checks::max_unpool}},
    {"Mod", {inputs({0, 1}), checks::division}},
    {"NonMaxSuppression", {inputs({0, 1})}},
    {"Pad", {inputs({0}), checks::pad}},
    {"QLinearMatMul", {{}, checks::qlinear_matmul, only_shapes}},
    {"Resize", {inputs({0, 1, 2, 3}), checks::resize}},
    {"ReverseSequence", {{}, checks::reverse_sequence}},
    {"RoiAlign", {inputs({1, 2}), checks::roi_align}},
    {"RotaryEmbedding", {{}, checks::rotary_embedding}},
    {"STFT", {{}, checks::stft}},
    {"SequenceAt", {inputs({0})}},
    {"SequenceErase", {inputs({0})}},
    {"SequenceInsert", {inputs({0, 1})}},
    {"Split", {inputs({0, 1}), checks::split}},
    {"SplitToSequence", {inputs({0, 1}), checks::split}},
    {"TopK", {inputs({0}), checks::top_k}},
    {"Trilu", {inputs({0}), checks::trilu}},
    {"Upsample", {inputs({0}), checks::resize}},
    {"com.microsoft.Attention", {inputs({4})}},
    {"com.microsoft.FusedMatMul", {inputs({0, 1}), checks::matmul, only_shapes}},
    {"com.microsoft.GatherND", {inputs({1}), checks::gather_nd, only_shapes}},
    {"com.microsoft.GroupQueryAttention", {inputs({3, 4})}},
    {"com.microsoft.MatMulIntegerToFloat", {{}, checks::matmul, only_shapes}},
    {"com.microsoft.MultiHeadAttention", {inputs({6, 7})}},
    {"com.microsoft.Pad", {inputs({0}), checks::pad}},
    {"com.microsoft.RotaryEmbedding", {{}, checks::rotary_embedding_contrib}},
    {"com.microsoft.Trilu", {inputs({0}), checks::trilu}},
};

} // namespace

precondition precondition_of(std::string_view name) {
  if (need_no_guard.contains(name))
    return {~precondition::positions{}};
  if (take_empty_batches.contains(name))
    return {inputs({0}), checks::batch_of_rows, only_shapes};
  const auto found = others.find(name);
  return found != others.end() ? found->second : precondition{};
}

} // namespace serve
