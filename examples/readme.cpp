#include <troupe/troupe.hpp>

#include <iostream>
#include <vector>

int main() {
  troupe::runtime rt;
  troupe::device cpu = rt.device("cpu");
  troupe::stream io = cpu.make_stream();
  troupe::stream compute = cpu.make_stream();

  troupe::buffer x = io.allocate(3 * sizeof(float));
  troupe::buffer y = compute.allocate(3 * sizeof(float));
  io.upload(x, std::vector<float>{1, 2, 3});

  // The accesses say what the task touches, so it waits for the upload on the other stream.
  compute.submit(
      [](troupe::task&, troupe::view<const float> in, troupe::view<float> out) {
        for (std::size_t i = 0; i < in.size(); ++i)
          out[i] = in[i] * in[i];
      },
      troupe::read<float>(x), troupe::overwrite<float>(y));
  x = {}; // Safe: the memory is not reused until the task has finished.

  for (float square : io.download<float>(y).get())
    std::cout << square << '\n'; // 1, 4, 9
}
