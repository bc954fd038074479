#include "examples/decode/kernels.hpp"

#include <Eigen/Core>

#include <cmath>
#include <numbers>
#include <stdexcept>

namespace decode {
namespace {

using Eigen::Index;
using dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using matrix = Eigen::Map<dense>;
using const_matrix = Eigen::Map<const dense>;
using const_row = Eigen::Map<const Eigen::RowVectorXf>;

Index index(std::size_t count) {
  return static_cast<Index>(count);
}

void normalise(matrix& x, affine_view by, float epsilon) {
  for (auto row : x.rowwise()) {
    row.array() -= row.mean();
    row /= std::sqrt(row.squaredNorm() / static_cast<float>(x.cols()) + epsilon);
    row = row.cwiseProduct(const_row{by.weight, x.cols()}) + const_row{by.bias, x.cols()};
  }
}

void add_linear(matrix& sum, const matrix& x, affine_view by) {
  sum.noalias() += x * const_matrix{by.weight, x.cols(), sum.cols()};
  sum.rowwise() += const_row{by.bias, sum.cols()};
}

void gelu(matrix& x) {
  const float scale = std::sqrt(2 / std::numbers::pi_v<float>);
  x.array() *= 0.5F * (1 + (scale * (x.array() + 0.044715F * x.array().cube())).tanh());
}

/// `qkv` is the query, the key and the value of the token at `position`.
void attend(const dimensions& size, const sequence_view& cache, Index position, const_row qkv,
            float* out) {
  const Index width = index(size.width);
  const Index head = width / index(size.heads);
  matrix keys{cache.keys, position + 1, width};
  matrix values{cache.values, position + 1, width};
  keys.row(position) = qkv.segment(width, width);
  values.row(position) = qkv.segment(2 * width, width);

  Eigen::RowVectorXf shares(position + 1);
  for (Index at = 0; at < width; at += head) {
    for (Index seen = 0; seen <= position; ++seen)
      shares[seen] = keys.row(seen).segment(at, head).dot(qkv.segment(at, head));
    shares = ((shares.array() - shares.maxCoeff()) / std::sqrt(static_cast<float>(head))).exp();
    Eigen::Map<Eigen::RowVectorXf> mixed{out + at, head};
    mixed.noalias() = shares * values.middleCols(at, head);
    mixed /= shares.sum();
  }
}

} // namespace

void add_rows(const dimensions& size, std::span<const token> ids, std::size_t first,
              std::span<const float> table, float* hidden) {
  matrix x{hidden, index(ids.size()), index(size.width)};
  for (std::size_t row = 0; row < ids.size(); ++row)
    if (ids[row] >= first && ids[row] - first < table.size() / size.width)
      x.row(index(row)) += const_row{&table[(ids[row] - first) * size.width], x.cols()};
}

void run_layer(const dimensions& size, const layer_view& weights,
               std::span<const sequence_view> sequences, float* hidden, float* scratch) {
  const Index width = index(size.width);
  Index rows = 0;
  for (const sequence_view& each : sequences)
    rows += index(each.rows);
  matrix x{hidden, rows, width};
  matrix narrow{scratch, rows, width};

  narrow = x;
  normalise(narrow, weights.attention_norm, size.epsilon);
  matrix qkv{scratch + narrow.size(), rows, 3 * width};
  add_linear(qkv.setZero(), narrow, weights.attention_in);
  Index row = 0;
  for (const sequence_view& each : sequences)
    for (std::size_t at = each.position; at < each.position + each.rows; ++at, ++row)
      attend(size, each, index(at), {&qkv(row, 0), qkv.cols()}, &narrow(row, 0));
  add_linear(x, narrow, weights.attention_out);

  narrow = x;
  normalise(narrow, weights.mlp_norm, size.epsilon);
  matrix wide{scratch + narrow.size(), rows, 4 * width};
  add_linear(wide.setZero(), narrow, weights.mlp_in);
  gelu(wide);
  add_linear(x, wide, weights.mlp_out);
}

void choose_tokens(const dimensions& size, affine_view norm, std::size_t first,
                   std::span<const float> slice, std::span<const std::size_t> last,
                   const float* hidden, float* scratch, std::span<candidate> best) {
  matrix x{scratch, index(last.size()), index(size.width)};
  for (std::size_t row = 0; row < last.size(); ++row)
    x.row(index(row)) = const_row{hidden + last[row] * size.width, x.cols()};
  normalise(x, norm, size.epsilon);

  matrix scores{scratch + x.size(), x.rows(), index(slice.size() / size.width)};
  scores.noalias() = x * const_matrix{slice.data(), scores.cols(), x.cols()}.transpose();
  if (!scores.allFinite())
    throw std::runtime_error{"the model's scores are not finite"};
  for (std::size_t row = 0; row < last.size(); ++row) {
    Index column = 0;
    const float score = scores.row(index(row)).maxCoeff(&column);
    if (first == 0 || score > best[row].score)
      best[row] = {score, static_cast<token>(index(first) + column)};
  }
}

} // namespace decode
