#include <troupe/cuda/blas.hpp>
#include <troupe/troupe.hpp>

#include <iostream>
#include <vector>

// Launches c = a * a for 2 x 2 matrices, with the cuBLAS handle of the task's stream.
void square(troupe::task& t, troupe::view<const float> a, troupe::view<float> c) {
  const float one = 1, zero = 0;
  troupe::cuda::check(cublasSgemm(troupe::cuda::blas(t), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one,
                                  a.data(), 2, a.data(), 2, &zero, c.data(), 2),
                      "cublasSgemm");
}

int main() {
  troupe::runtime rt;
  troupe::device gpu = rt.device("cuda:0");
  troupe::stream io = gpu.make_stream();
  troupe::stream compute = gpu.make_stream();

  troupe::buffer x = io.allocate(4 * sizeof(float));
  troupe::buffer y = compute.allocate(4 * sizeof(float));

  io.upload(x, std::vector<float>{1, 2, 3, 4});
  // The task reads x, so it waits for the upload on the other stream.
  compute.submit(square, troupe::read<float>(x), troupe::overwrite<float>(y));
  x = {}; // Safe: nothing can overwrite this memory until the GPU has read it.

  for (float value : io.download<float>(y).get())
    std::cout << value << '\n'; // 7, 10, 15, 22
}
