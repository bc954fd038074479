// troupe-pipeline: multiplies a series of matrices by one matrix of weights. Uploads, products and
// downloads have a stream each, so one batch goes up while another is computed and a third comes
// down. The program names no event and no wait: troupe derives them from what each command touches.

#include "examples/pipeline/product.hpp"
#include "troupe/troupe.hpp"

#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline {
namespace {

using matrix = std::vector<float>;

constexpr std::size_t batches = 16;
constexpr std::size_t elements = std::size_t{order} * order;
constexpr std::size_t matrix_bytes = elements * sizeof(float);

std::vector<matrix> multiply_all(const troupe::device& device, const std::vector<matrix>& inputs,
                                 const matrix& host_weights) {
  const troupe::stream uploads = device.make_stream();
  const troupe::stream products = device.make_stream();
  const troupe::stream downloads = device.make_stream();

  troupe::buffer weights = uploads.allocate(matrix_bytes);
  uploads.upload(weights, host_weights);

  std::vector<troupe::future<matrix>> pending;
  for (const matrix& host_input : inputs) {
    troupe::buffer input = uploads.allocate(matrix_bytes);
    troupe::buffer output = products.allocate(matrix_bytes);
    uploads.upload(input, host_input);
    products.submit(multiply, troupe::read<float>(input), troupe::read<float>(weights),
                    troupe::overwrite<float>(output));
    pending.push_back(downloads.download<float>(output));
    // Both buffers are dropped here. Their memory is reused once the device is through with it.
  }

  std::vector<matrix> results;
  results.reserve(pending.size());
  for (troupe::future<matrix>& result : pending)
    results.push_back(result.get());
  return results;
}

/// The device that TROUPE_DEVICE names, else the first GPU, else the CPU.
troupe::device choose_device(const troupe::runtime& runtime) {
  const char* named = std::getenv("TROUPE_DEVICE");
  if (named != nullptr &&
      std::string_view{named}.find_first_not_of(" \t") != std::string_view::npos)
    return runtime.device();
  std::string reason = "this program was built without cuBLAS";
#if PIPELINE_HAS_CUBLAS
  try {
    return runtime.device("cuda");
  } catch (const troupe::error& why) {
    reason = why.what();
  }
#endif
  fmt::print("No GPU, so using the CPU: {}\n", reason);
  return runtime.device("cpu");
}

/// Small whole numbers, whose products and sums are exact in any order.
matrix random_matrix(std::minstd_rand& random) {
  matrix values(elements);
  for (float& value : values)
    value = static_cast<float>(random() % 9) - 4;
  return values;
}

matrix plain_product(const matrix& a, const matrix& b) {
  matrix c(elements);
  for (std::size_t column = 0; column < order; ++column)
    for (std::size_t k = 0; k < order; ++k)
      for (std::size_t row = 0; row < order; ++row)
        c[column * order + row] += a[k * order + row] * b[column * order + k];
  return c;
}

bool run() {
  const troupe::runtime runtime{troupe::config::from_env()};
  const troupe::device device = choose_device(runtime);

  std::minstd_rand random;
  const matrix weights = random_matrix(random);
  std::vector<matrix> inputs(batches);
  for (matrix& input : inputs)
    input = random_matrix(random);

  const auto start = std::chrono::steady_clock::now();
  const std::vector<matrix> results = multiply_all(device, inputs, weights);
  const std::chrono::duration<double, std::milli> elapsed =
      std::chrono::steady_clock::now() - start;

  std::size_t correct = 0;
  for (std::size_t batch = 0; batch < batches; ++batch)
    if (results[batch] == plain_product(inputs[batch], weights))
      ++correct;

  const bool on_cpu = device.place().kind == troupe::device_kind::cpu;
  fmt::print("Multiplied {0} matrices of {1} x {1} on {2} with {3}, over 3 streams.\n", batches,
             order, to_string(device.place()), on_cpu ? "Eigen" : "cuBLAS");
  fmt::print("  correct        {} of {}\n", correct, batches);
  fmt::print("  time           {:.1f} ms\n", elapsed.count());
  fmt::print("  peak reserved  {}\n", troupe::format_bytes(device.stats().peak_reserved_bytes));
  return correct == batches;
}

} // namespace
} // namespace pipeline

int main() {
  try {
    return pipeline::run() ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& why) {
    fmt::print(stderr, "troupe-pipeline: {}\n", why.what());
    return EXIT_FAILURE;
  }
}
