#include <troupe/cuda/blas.hpp>
#include <troupe/troupe.hpp>

#include <chrono>
#include <iostream>
#include <vector>

using matrix = std::vector<float>;

constexpr int n = 64;
constexpr std::size_t elements = std::size_t{n} * n;
constexpr std::size_t matrix_bytes = elements * sizeof(float);

// Launches c = a * b.
void multiply(troupe::task& t, troupe::view<const float> a, troupe::view<const float> b,
              troupe::view<float> c) {
  const float one = 1, zero = 0;
  troupe::cuda::check(cublasSgemm(troupe::cuda::blas(t), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one,
                                  a.data(), n, b.data(), n, &zero, c.data(), n),
                      "cublasSgemm");
}

int main() try {
  using namespace std::chrono_literals;

  troupe::runtime rt;
  troupe::device gpu = rt.device("cuda:0");
  troupe::stream io = gpu.make_stream();
  troupe::stream compute = gpu.make_stream();

  troupe::buffer weights = io.allocate(matrix_bytes);
  io.upload(weights, matrix(elements, 1));

  // A batch needs an input and an output, so this is room for two batches at a time.
  troupe::budget in_flight = gpu.make_budget("batches", 4 * matrix_bytes);

  std::vector<troupe::future<matrix>> results;
  for (int batch = 1; batch <= 6; ++batch) {
    // Both buffers at once. While the budget is full, this waits for an earlier batch to finish.
    std::vector<troupe::buffer> buffers =
        io.async_allocate({matrix_bytes, matrix_bytes}, {.timeout = 30s, .budget = &in_flight})
            .get();
    troupe::buffer& input = buffers[0];
    troupe::buffer& output = buffers[1];

    io.upload(input, matrix(elements, static_cast<float>(batch)));
    compute.submit(multiply, troupe::read<float>(input), troupe::read<float>(weights),
                   troupe::overwrite<float>(output));
    results.push_back(compute.download<float>(output));
  } // Drops both buffers. They count against the budget until the GPU has finished with them.

  for (troupe::future<matrix>& result : results)
    std::cout << result.get().front() << '\n';

  const troupe::budget_stats used = in_flight.stats();
  if (used.peak_used_bytes <= used.limit_bytes)
    std::cout << "stayed within " << troupe::format_bytes(used.limit_bytes) << '\n';
} catch (const troupe::error& why) {
  std::cerr << why.what() << '\n';
  return 1;
}
