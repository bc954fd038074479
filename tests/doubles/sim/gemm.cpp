#include "tests/doubles/sim/gemm.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

namespace troupe::sim {
namespace {

/// A matrix as it lies in memory: `count` lines of `length` elements, `stride` apart.
struct layout {
  explicit layout(const matrix& source)
      : first(source.first),
        length(static_cast<std::size_t>(source.transposed ? source.columns : source.rows)),
        count(static_cast<std::size_t>(source.transposed ? source.rows : source.columns)),
        stride(static_cast<std::size_t>(source.stride)), transposed(source.transposed) {
    if (source.rows < 0 || source.columns < 0)
      refuse("a matrix has a negative size");
    if (source.stride < 1 || stride < length)
      refuse("a leading dimension is shorter than a column");
  }

  /// The gaps between lines are left out, since other work is free to use them.
  [[nodiscard]] std::vector<range> ranges() const {
    if (stride == length)
      return {bytes_at(first, count * length * sizeof(float))};
    std::vector<range> lines;
    lines.reserve(count);
    for (std::size_t line = 0; line < count; ++line)
      lines.push_back(bytes_at(first + line * stride * sizeof(float), length * sizeof(float)));
    return lines;
  }

  address first;
  std::size_t length;
  std::size_t count;
  std::size_t stride;
  bool transposed;
};

/// Gives the elements column by column, with no gaps.
std::vector<float> load(contents& bytes, const layout& from) {
  std::vector<float> stored(from.count * from.length);
  address to = address_of(stored.data());
  for (const range part : from.ranges()) {
    bytes.copy(to, part);
    to += part.size();
  }
  if (!from.transposed)
    return stored;
  std::vector<float> turned(stored.size());
  for (std::size_t row = 0; row < from.count; ++row)
    for (std::size_t column = 0; column < from.length; ++column)
      turned[column * from.count + row] = stored[row * from.length + column];
  return turned;
}

void store(contents& bytes, const layout& to, const std::vector<float>& elements) {
  address from = address_of(elements.data());
  for (const range part : to.ranges()) {
    bytes.copy(part.begin, bytes_at(from, part.size()));
    from += part.size();
  }
}

void multiply(contents& bytes, float alpha, const layout& a, const layout& b, float beta,
              const layout& c) {
  // Garbage in gives garbage out, and spares a large model the arithmetic.
  const auto is_written = [&](range part) { return bytes.is_written(part); };
  if (!std::ranges::all_of(a.ranges(), is_written) ||
      !std::ranges::all_of(b.ranges(), is_written)) {
    for (const range part : c.ranges())
      bytes.discard(part);
    return;
  }
  const std::vector<float> left = load(bytes, a);
  const std::vector<float> right = load(bytes, b);
  std::vector<float> result = load(bytes, c);
  for (float& element : result)
    element = beta == 0 ? 0 : beta * element; // Zero times a stale NaN would be NaN.

  const std::size_t rows = c.length;
  const std::size_t depth = b.transposed ? b.count : b.length;
  for (std::size_t column = 0; column < c.count; ++column) {
    for (std::size_t step = 0; step < depth; ++step) {
      const float factor = alpha * right[column * depth + step];
      for (std::size_t row = 0; row < rows; ++row)
        result[column * rows + row] += factor * left[step * rows + row];
    }
  }
  store(bytes, c, result);
}

void declare(std::vector<access>& touches, access::mode_type mode, const layout& operand) {
  for (const range part : operand.ranges())
    touches.push_back({mode, part});
}

} // namespace

void launch_gemm(call& current, void* handle, float alpha, matrix a, matrix b, float beta,
                 matrix c) {
  const layout left{a};
  const layout right{b};
  const layout result{c};
  std::vector<access> touches;
  declare(touches, access::reads, left);
  declare(touches, access::reads, right);
  declare(touches, access::writes, result);
  current.launch_blas(handle, std::move(touches),
                      [=](contents& bytes) { multiply(bytes, alpha, left, right, beta, result); });
}

float compute_dot(call& current, void* handle, matrix x, matrix y) {
  const layout left{x};
  const layout right{y};
  std::vector<access> touches;
  declare(touches, access::reads, left);
  declare(touches, access::reads, right);
  const auto sum = std::make_shared<float>();
  current.run_blas(handle, std::move(touches), [=](contents& bytes) {
    const std::vector<float> factors = load(bytes, left);
    *sum = std::inner_product(factors.begin(), factors.end(), load(bytes, right).begin(), 0.F);
  });
  return *sum;
}

} // namespace troupe::sim
