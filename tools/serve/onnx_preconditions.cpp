#include "tools/serve/onnx_preconditions.hpp"

#include "tools/serve/onnx_checks.hpp"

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
    "BatchNormalization", "Conv", "GlobalAveragePool", "GlobalMaxPool",
    "LayerNormalization", "com.microsoft.FusedConv",
    "com.microsoft.nchwc.AveragePool", "com.microsoft.nchwc.Conv",
    "com.microsoft.nchwc.GlobalAveragePool", "com.microsoft.nchwc.GlobalMaxPool",
    "com.microsoft.nchwc.MaxPool", "com.microsoft.nchwc.ReorderInput",
    "com.microsoft.nchwc.ReorderOutput",
    // clang-format on
};

const std::map<std::string_view, precondition> others{
    {"AffineGrid", {{}, checks::affine_grid}},
    {"Attention", {inputs({4, 5}), checks::attention}}, // A decoder's first step has no past.
    {"AveragePool", {inputs({0}), checks::pool}},
    {"Clip", {inputs({0})}},
    {"Col2Im", {{}, checks::col2im}},
    {"ConvTranspose", {inputs({0}), checks::conv_transpose, only_shapes}},
    {"CumSum", {inputs({0})}},
    {"DFT", {{}, checks::dft}},
    {"Div", {inputs({0, 1}), checks::division}},
    {"Dropout", {inputs({0})}},
    {"Einsum", {{}, checks::einsum, only_shapes}},
    {"GatherND", {inputs({1}), checks::gather_nd, only_shapes}},
    {"LSTM", {{}, checks::lstm, only_shapes}},
    {"Loop", {~inputs({0, 1})}},
    {"LpPool", {{}, checks::pool}},
    {"MatMul", {inputs({0, 1}), checks::matmul, only_shapes}},
    {"MatMulInteger", {{}, checks::matmul, only_shapes}},
    {"MaxPool", {inputs({0}), checks::pool}},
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
    {"ai.onnx.ml.FeatureVectorizer", {{}, checks::feature_vectorizer, only_shapes}},
    {"com.microsoft.Attention", {inputs({4}), checks::attention_contrib, only_shapes}},
    {"com.microsoft.CropAndResize", {{}, checks::crop_and_resize}},
    {"com.microsoft.EmbedLayerNormalization", {{}, checks::embed_layer_normalization, only_shapes}},
    {"com.microsoft.FusedMatMul", {inputs({0, 1}), checks::matmul, only_shapes}},
    {"com.microsoft.GatherND", {inputs({1}), checks::gather_nd, only_shapes}},
    {"com.microsoft.GroupQueryAttention", {inputs({3, 4}), checks::group_query_attention}},
    {"com.microsoft.MatMulIntegerToFloat", {{}, checks::matmul, only_shapes}},
    {"com.microsoft.MultiHeadAttention",
     {inputs({6, 7}), checks::multi_head_attention, only_shapes}},
    {"com.microsoft.Pad", {inputs({0}), checks::pad}},
    {"com.microsoft.QAttention", {{}, checks::quantized_attention, only_shapes}},
    {"com.microsoft.RotaryEmbedding", {{}, checks::rotary_embedding_contrib}},
    {"com.microsoft.Trilu", {inputs({0}), checks::trilu}},
};

/// A client can choose a rank, as when a `Squeeze` meets a batch of one. These kernels abort on
/// asking for a dimension that an input lacks.
const std::map<std::string_view, std::vector<std::int64_t>> least_ranks{
    {"ConvInteger", {3}},
    {"DFT", {2}},
    {"GRU", {3, 3, 3}},
    {"GatherND", {1, 1}},
    {"MaxRoiPool", {4, 2}},
    {"Multinomial", {2}},
    {"QLinearConv", {3}},
    {"RNN", {3, 3, 3}},
    {"ReverseSequence", {2}},
    {"RoiAlign", {4, 2, 1}},
    {"RotaryEmbedding", {3}},
    {"STFT", {2, 0, 1}},
    {"ai.onnx.ml.Normalizer", {1}},
    {"ai.onnx.ml.SVMClassifier", {1}},
    {"ai.onnx.ml.SVMRegressor", {1}},
    {"com.microsoft.CropAndResize", {4, 2, 1, 1}},
    {"com.microsoft.EmbedLayerNormalization", {2, 2, 2, 2, 2, 1, 1, 2, 2}},
    {"com.microsoft.GatherND", {1, 1}},
    {"com.microsoft.GroupQueryAttention", {3, 3, 3, 4, 4, 1, 0, 2, 2, 2, 4}},
    {"com.microsoft.SkipLayerNormalization", {1}},
    {"com.microsoft.SkipSimplifiedLayerNormalization", {1}},
};

const std::map<decltype(precondition::check), precondition::positions> values_read{
    {checks::affine_grid, inputs({1})},
    {checks::attention, inputs({6})},
    {checks::attention_contrib, inputs({3})},
    {checks::col2im, inputs({1, 2})},
    {checks::crop_and_resize, inputs({2})},
    {checks::dft, inputs({1, 2})},
    {checks::division, inputs({0, 1})},
    {checks::embed_layer_normalization, inputs({8})},
    {checks::group_query_attention, inputs({5, 6, 9})},
    {checks::max_unpool, inputs({1, 2})},
    {checks::multi_head_attention, inputs({4, 8, 9})},
    {checks::pad, inputs({1, 3})},
    {checks::quantized_attention, inputs({5})},
    {checks::resize, inputs({1})},
    {checks::reverse_sequence, inputs({1})},
    {checks::roi_align, inputs({1, 2})},
    {checks::rotary_embedding, inputs({3})},
    {checks::rotary_embedding_contrib, inputs({1})},
    {checks::split, inputs({1})},
    {checks::stft, inputs({1, 3})},
    {checks::top_k, inputs({1})},
    {checks::trilu, inputs({1})},
};

// The optimised graph does not say what types its values have. These tell enough of them.
// clang-format off
const std::set<std::string_view> give_only_reals{
    "Conv", "Exp", "LayerNormalization", "Sigmoid", "Softmax", "Sqrt", "Tanh"};
const std::set<std::string_view> keep_their_type{
    "Abs", "Add", "Clip", "Concat", "Div", "Expand", "Gather", "Gemm", "Identity", "MatMul", "Max",
    "Min", "Mul", "Neg", "Pow", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "Relu",
    "Reshape", "Slice", "Squeeze", "Sub", "Transpose", "Unsqueeze"};
// clang-format on

precondition without_ranks(std::string_view name) {
  if (need_no_guard.contains(name))
    return {~precondition::positions{}};
  if (take_empty_batches.contains(name))
    return {inputs({0}), checks::batch_of_rows, only_shapes};
  const auto found = others.find(name);
  return found != others.end() ? found->second : precondition{};
}

} // namespace

precondition precondition_of(std::string_view name) {
  precondition wanted = without_ranks(name);
  if (const auto found = least_ranks.find(name); found != least_ranks.end())
    wanted.least_ranks = found->second;
  if (const auto found = values_read.find(wanted.check); found != values_read.end())
    wanted.values_read = found->second;
  return wanted;
}

bool gives_reals(std::string_view name, bool takes_reals) {
  return give_only_reals.contains(name) || (takes_reals && keep_their_type.contains(name));
}

} // namespace serve
