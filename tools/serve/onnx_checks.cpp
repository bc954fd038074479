#include "tools/serve/onnx_checks.hpp"

#include <cctype>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace serve::checks {
namespace {

/// Sizes up to this can be added, or multiplied in pairs, with no overflow.
constexpr std::int64_t largest_size = std::numeric_limits<std::int32_t>::max();

void require(bool holds, std::string_view what) {
  if (!holds)
    reject("{}", what);
}

void require_within(const operand& all, std::int64_t least, std::int64_t most,
                    std::string_view name) {
  for (const std::int64_t each : all.values())
    if (each < least || each > most)
      reject("'{}' holds {}, which is not from {} to {}", name, each, least, most);
}

std::int64_t product(std::span<const std::int64_t> sizes) {
  std::int64_t all = 1;
  for (const std::int64_t each : sizes)
    require(!__builtin_mul_overflow(all, each, &all), "a shape has too many elements");
  return all;
}

/// The dimensions of attention's queries, keys or values. In rank 3, the heads lie side by side.
struct heads {
  heads(const operand& given, std::int64_t side_by_side)
      : batch(given.size(0)), count(given.rank() == 4 ? given.size(1) : side_by_side),
        length(given.size(-2)), width(given.size(-1)) {
    if (given.rank() == 4)
      return;
    require(count > 0 && width % count == 0, "an input does not hold whole heads");
    width /= count;
  }

  std::int64_t batch, count, length, width;
};

void check_dot_product(const operand& left, const operand& right) {
  require(left.rank() != 1 || right.rank() != 1 || left.count == right.count,
          "its vectors differ in length");
}

/// A mask of rank 1 holds positions, and the kernel fills a row from each of them on.
void check_mask_index(const operand& mask) {
  if (mask.rank() == 1)
    require_within(mask, 0, largest_size, "mask_index");
}

template <class T>
void check_integer_division(const operand& dividends, const operand& divisors) {
  const auto holds = [](const operand& all, T value) {
    return std::ranges::find(all.as<T>(), value) != all.as<T>().end();
  };
  require(!holds(divisors, 0), "an integer is divided by zero");
  if constexpr (std::is_signed_v<T> && sizeof(T) >= sizeof(int)) {
    constexpr T least = std::numeric_limits<T>::min();
    const auto fits = [](T dividend, T divisor) { return dividend != least || divisor != -1; };
    // Under broadcasting, any pair is taken to meet.
    require(dividends.shape == divisors.shape
                ? std::ranges::equal(dividends.as<T>(), divisors.as<T>(), fits)
                : !holds(divisors, -1) || !holds(dividends, least),
            "the least integer is divided by -1");
  }
}

} // namespace

void batch_of_rows(const operands& in) {
  const shape& sizes = in[0].shape;
  require(in[0].count > 0 ||
              (sizes.size() > 1 && std::ranges::count(sizes, 0) == 1 && sizes[0] == 0),
          "its input has empty rows");
}

void affine_grid(const operands& in) {
  require_within(in[1], 1, largest_size, "size");
  const shape size = in[1].values();
  const std::int64_t axes = std::ssize(size) - 2;
  require(axes > 0 && in[0].shape == shape{size[0], axes, axes + 1}, "'theta' does not fit 'size'");
}

void attention(const operands& in) {
  const heads query{in[0], in.integer("q_num_heads", 1)};
  const heads key{in[1], in.integer("kv_num_heads", 1)};
  const heads value{in[2], in.integer("kv_num_heads", 1)};
  require(key.batch == query.batch && key.width == query.width && query.count % key.count == 0,
          "the keys do not fit the queries");
  require(value.batch == key.batch && value.count == key.count && value.length == key.length,
          "the values do not fit the keys");

  const std::int64_t past = in[4] ? in[4].size(2) : 0;
  require((!in[4] && !in[5]) || (in[4].shape == shape{key.batch, key.count, past, key.width} &&
                                 in[5].shape == shape{key.batch, key.count, past, value.width}),
          "the past does not fit the keys and the values");
  if (const operand& mask = in[3]) {
    const auto broadcasts = [&](std::int64_t axis, std::int64_t size) {
      return mask.rank() < -axis || mask.size(axis) == 1 || mask.size(axis) == size;
    };
    require(mask.size(-1) == past + key.length && mask.size(-2) == query.length &&
                broadcasts(-3, query.count) && broadcasts(-4, query.batch),
            "the mask does not have a value for each query and key");
  }
  require(!in[6] || in[6].shape == shape{query.batch}, "'nonpad_kv_seqlen' does not fit the batch");
  require_within(in[6], 0, past + key.length, "nonpad_kv_seqlen");
}

void attention_contrib(const operands& in) {
  check_mask_index(in[3]);
}

void col2im(const operands& in) {
  require_within(in[1], 1, largest_size, "image_shape");
  require_within(in[2], 1, largest_size, "block_shape");
  const shape image = in[1].values();
  const shape block = in[2].values();
  const std::size_t axes = image.size();
  require(block.size() == axes && in[0].rank() == 3 && in[0].size(1) % product(block) == 0,
          "the input does not hold whole blocks of 'block_shape'");
  shape steps;
  for (std::size_t i = 0; i < axes; ++i) {
    const std::int64_t padded =
        image[i] + in.integer("pads", 0, i) + in.integer("pads", 0, axes + i);
    const std::int64_t spread = in.integer("dilations", 1, i) * (block[i] - 1) + 1;
    require(spread <= padded, "a block is larger than the image");
    steps.push_back((padded - spread) / std::max(in.integer("strides", 1, i), std::int64_t{1}) + 1);
  }
  require(product(steps) == in[0].size(2), "the number of blocks does not fit 'image_shape'");
}

void conv_transpose(const operands& in) {
  batch_of_rows(in);
  const shape output = in.list("output_shape");
  const std::size_t axes = in[0].shape.size() - 2;
  for (std::size_t i = 0; i < axes && output.size() >= axes; ++i) {
    const auto axis = static_cast<std::int64_t>(i) + 2;
    const std::int64_t spread = in.integer("dilations", 1, i) * (in[1].size(axis) - 1) + 1;
    require(output[output.size() - axes + i] <
                in[0].size(axis) * in.integer("strides", 1, i) + spread,
            "the input is too small for 'output_shape'");
  }
}

void crop_and_resize(const operands& in) {
  require_within(in[2], 0, in[0].size(0) - 1, "batch_indices");
}

void dft(const operands& in) {
  require_within(in[1], 1, largest_size, "dft_length");
  require_within(in[2], -in[0].rank(), in[0].rank() - 2, "axis");
  require(in[2].values() != shape{-1}, "the last axis is for real and imaginary parts");
}

void division(const operands& in) {
  if (in[0].count == 0 || !in[1].type)
    return;
  with_element(*in[1].type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>)
      check_integer_division<T>(in[0], in[1]);
  });
}

void einsum(const operands& in) {
  const std::string equation = in.text("equation");
  shape labels{0}; // For each input.
  for (const char each : equation.substr(0, equation.find('-'))) {
    if (each == ',')
      labels.push_back(0);
    else if (std::isalpha(static_cast<unsigned char>(each)) != 0)
      ++labels.back();
  }
  for (std::size_t i = 0; i < labels.size(); ++i)
    require(in[i].rank() >= labels[i], "an input has fewer dimensions than the equation gives it");
}

void embed_layer_normalization(const operands& in) {
  require_within(in[8], 0, in[3].size(0) - 1, "position_ids");
}

void feature_vectorizer(const operands& in) {
  const auto rows = [](const operand& each) { return each.rank() == 1 ? 1 : each.size(0); };
  for (const operand& each : in.inputs)
    require(rows(each) == rows(in[0]), "its inputs differ in their number of rows");
}

void gather_nd(const operands& in) {
  for (std::int64_t axis = 0; axis < in.integer("batch_dims", 0); ++axis)
    require(in[0].size(axis) == in[1].size(axis), "its inputs differ in a batch dimension");
}

void group_query_attention(const operands& in) {
  const std::int64_t tokens = in[0].size(1);
  const shape total = in[6].values();
  require(total.size() == 1 && std::cmp_equal(in[5].count, in[0].size(0)),
          "the lengths do not fit the batch");
  // Each of 'seqlens_k' is the position of a row's last token. Only a first prompt may be padded.
  const bool first_prompt = total[0] == tokens;
  const std::int64_t past = in[3] ? in[3].size(2) : 0;
  require_within(in[5], first_prompt ? 0 : tokens - 1, std::min(total[0], past + tokens) - 1,
                 "seqlens_k");
  if (!in[7] || !in[9])
    return;
  const std::int64_t positions = in[7].size(0);
  require_within(in[9], 0, positions - 1, "position_ids");
  require(!first_prompt || in[9].values().at(0) + tokens <= positions,
          "the prompt runs past the last position"); // Its tokens follow the first one.
}

void lstm(const operands& in) {
  const std::int64_t directions = in.text("direction") == "bidirectional" ? 2 : 1;
  const std::int64_t hidden = in.integer("hidden_size", in[2].size(-1));
  require(in[1].shape == shape{directions, 4 * hidden, in[0].size(2)} &&
              in[2].shape == shape{directions, 4 * hidden, hidden},
          "the weights do not fit the input");
}

void matmul(const operands& in) {
  check_dot_product(in[0], in[1]);
}

void max_unpool(const operands& in) {
  require_within(in[2], 1, largest_size, "output_shape");
  shape output = in[2].values();
  if (!in[2]) {
    output = in[0].shape;
    const shape kernel = in.list("kernel_shape");
    require(output.size() == kernel.size() + 2, "the input's rank does not fit the kernel's");
    for (std::size_t i = 0; i < kernel.size(); ++i)
      output[i + 2] = (output[i + 2] - 1) * in.integer("strides", 1, i) + kernel[i] -
                      in.integer("pads", 0, i) - in.integer("pads", 0, kernel.size() + i);
  }
  require_within(in[1], 0, product(output) - 1, "indices");
}

void multi_head_attention(const operands& in) {
  check_mask_index(in[4]);
  if (!in[6] || !in[8] || !in[9])
    return;
  // In a beam search, the past is a buffer with room for the new tokens.
  require_within(in[8], 0, in[6].size(2) - in[0].size(1), "past_sequence_length");
  require_within(in[9], 0, in[9].size(1) - 1, "cache_indirection");
}

void pad(const operands& in) {
  require_within(in[1], -largest_size, largest_size, "pads");
  const shape pads = in[1] ? in[1].values() : in.list("pads");
  shape axes = in[3].values();
  if (!in[3]) {
    axes.resize(in[0].shape.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  require(pads.size() == 2 * axes.size(), "'pads' must have two values for each axis");
  const std::string mode = in.text("mode");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto [less, more] = std::minmax(pads[i], pads[axes.size() + i]);
    constexpr std::int64_t none = 0;
    const std::int64_t kept = in[0].size(axes[i]) + std::min(less, none) + std::min(more, none);
    require(in[0].size(axes[i]) + less + more >= 0, "it would remove more than there is");
    const std::int64_t most = mode == "reflect"             ? kept - 1
                              : mode == "wrap"              ? kept
                              : mode == "edge" && kept <= 0 ? 0
                                                            : largest_size;
    require(more <= std::max(most, none), "there is too little to fill the padding from");
  }
}

void pool(const operands& in) {
  batch_of_rows(in);
  require(in[0].shape.size() == in.list("kernel_shape").size() + 2,
          "the input's rank does not fit the kernel's");
}

void qlinear_matmul(const operands& in) {
  check_dot_product(in[0], in[3]);
}

void quantized_attention(const operands& in) {
  check_mask_index(in[5]);
}

void resize(const operands& in) {
  batch_of_rows(in);
  const std::size_t listed = in.list("axes").size();
  const std::size_t axes = listed != 0 ? listed : in[0].shape.size();
  // Before opset 11, and in Upsample, there is no region of interest.
  const operand& scales = in.inputs.size() == 2 ? in[1] : in[2];
  require(scales.count == 0 || scales.count == axes, "'scales' must have a value for each axis");
  if (in.text("coordinate_transformation_mode") == "tf_crop_and_resize") {
    require(in[1].count == 2 * axes, "'roi' must have two values for each axis");
    for (const double each : in[1].values<double>())
      require(std::isfinite(each), "'roi' is not finite");
  }
}

void reverse_sequence(const operands& in) {
  // The kernel leaves the row of an empty sequence as it found the memory.
  require_within(in[1], 1, in[0].size(in.integer("time_axis", 0)), "sequence_lens");
}

void roi_align(const operands& in) {
  require_within(in[2], 0, in[0].size(0) - 1, "batch_indices");
  // The kernel takes memory of its own for each pixel of a region, whether in the image or not.
  const auto reach = static_cast<double>(4 * std::max(in[0].size(-1), in[0].size(-2)) + 256);
  const double scale = in.real("spatial_scale", 1);
  for (const double each : in[1].values<double>())
    require(std::abs(each * scale) <= reach, "a region lies far outside the image");
}

void rotary_embedding(const operands& in) {
  require(in[0].rank() == 4 || in.integer("num_heads", 0) > 0, "its input has no axis for heads");
  require_within(in[3], 0, in[1].size(0) - 1, "position_ids");
}

void rotary_embedding_contrib(const operands& in) {
  // A single position is that of the first token, and the others follow it.
  const std::int64_t tokens = in[1].count == 1 ? in[0].size(-2) : 1;
  require_within(in[1], 0, in[2].size(0) - tokens, "position_ids");
}

void split(const operands& in) {
  require_within(in[1], in[1].rank() == 0 ? 1 : 0, largest_size, "split");
}

void stft(const operands& in) {
  require_within(in[1], 1, largest_size, "frame_step");
  require_within(in[3], 1, in[0].size(1), "frame_length");
}

void top_k(const operands& in) {
  require(in[0].count > 0 || in[1].values() == shape{0}, "its input is empty");
}

void trilu(const operands& in) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max() / 2;
  require_within(in[1], -most, most, "k");
}

} // namespace serve::checks
