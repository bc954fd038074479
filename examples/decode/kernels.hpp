#pragma once

// GPT-2's arithmetic. It knows nothing of paging: each pointer is to memory that a task declared.

#include "examples/decode/model.hpp"

#include <span>

namespace decode {

/// The floats of scratch memory that a kernel needs for each row, in units of the model's width.
inline constexpr std::size_t scratch_widths = 9;

struct affine_view {
  const float* weight;
  const float* bias;
};

struct layer_view {
  affine_view attention_norm, attention_in, attention_out, mlp_norm, mlp_in, mlp_out;
};

/// One request's consecutive rows of a batch, and its cache for one layer.
struct sequence_view {
  std::size_t position, rows;
  float* keys;
  float* values;
};

struct candidate {
  float score;
  token id;
};

/// Adds row `ids[i] - first` of `table` to row `i` of `hidden`, where the table has that row.
void add_rows(const dimensions& size, std::span<const token> ids, std::size_t first,
              std::span<const float> table, float* hidden);

/// Applies one layer to `hidden`, and adds its rows to each sequence's cache.
void run_layer(const dimensions& size, const layer_view& weights,
               std::span<const sequence_view> sequences, float* hidden, float* scratch);

/// Scores the tokens of one slice, which starts at `first`, as successors of the rows `last` of
/// `hidden`. Keeps the best so far in `best`. Throws if a score is not finite.
void choose_tokens(const dimensions& size, affine_view norm, std::size_t first,
                   std::span<const float> slice, std::span<const std::size_t> last,
                   const float* hidden, float* scratch, std::span<candidate> best);

} // namespace decode
