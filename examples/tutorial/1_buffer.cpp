#include <troupe/troupe.hpp>

#include <iostream>
#include <vector>

int main() {
  troupe::runtime rt;
  troupe::device cpu = rt.device("cpu");
  troupe::stream stream = cpu.make_stream();

  troupe::buffer x = stream.allocate(3 * sizeof(float));
  stream.upload(x, std::vector<float>{1, 2, 3});

  troupe::future<std::vector<float>> result = stream.download<float>(x);
  for (float value : result.get())
    std::cout << value << '\n';
}
