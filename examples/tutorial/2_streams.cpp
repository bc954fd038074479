#include <troupe/troupe.hpp>

#include <iostream>
#include <vector>

void square(troupe::task&, troupe::view<const float> in, troupe::view<float> out) {
  for (std::size_t i = 0; i < in.size(); ++i)
    out[i] = in[i] * in[i];
}

int main() {
  troupe::runtime rt;
  troupe::device cpu = rt.device("cpu");
  troupe::stream io = cpu.make_stream();
  troupe::stream compute = cpu.make_stream();

  troupe::buffer x = io.allocate(3 * sizeof(float));
  troupe::buffer y = compute.allocate(3 * sizeof(float));

  io.upload(x, std::vector<float>{1, 2, 3});
  compute.submit(square, troupe::read<float>(x), troupe::overwrite<float>(y));
  x = {}; // Drops x, although the task may not have run yet.

  for (float value : io.download<float>(y).get())
    std::cout << value << '\n';
}
