#pragma once

#include <troupe/troupe.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace decode {

using token = std::uint32_t;

struct dimensions {
  /// The token embeddings are by far the largest tensor, so they are loaded in slices of this many
  /// rows. That makes a slice smaller than a layer.
  [[nodiscard]] std::size_t slice_rows() const noexcept { return 8 * width; }

  std::size_t layers, heads, width, positions, vocabulary;
  float epsilon;
  std::optional<token> end_token;
};

/// The parameters of a layer norm or of a linear map.
struct affine {
  troupe::buffer weight, bias;
};

struct layer {
  affine attention_norm, attention_in, attention_out, mlp_norm, mlp_in, mlp_out;
};

/// A GPT-2 whose weights are one region. None is read until a task declares it.
struct model {
  /// `folder` has config.json and model.safetensors. Throws if either is missing or wrong.
  model(const troupe::device& device, const std::string& name, const std::filesystem::path& folder);

  dimensions size;
  troupe::region weights;
  troupe::buffer positions;
  std::vector<layer> layers;
  affine final_norm;
  std::vector<troupe::buffer> embeddings;
};

} // namespace decode
