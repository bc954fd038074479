#include "troupe/eigen.hpp"

#include "troupe/troupe.hpp"

#include <gmock/gmock.h>

namespace troupe {
namespace {

TEST(eigen_test, a_cpu_stream_evaluates_tensors_on_its_eigen_device) {
  const runtime rt;
  const stream s = rt.device().make_stream();
  buffer data = s.allocate(3 * sizeof(float));
  s.upload(data, std::array{1.F, 2.F, 3.F});
  s.submit(
      [](task& t, view<float> values) {
        Eigen::TensorMap<Eigen::Tensor<float, 1>> tensor{values.data(), 3};
        tensor.device(eigen::device(t)) = tensor * tensor;
        EXPECT_EQ(&eigen::device(t), &t.resource<Eigen::DefaultDevice>());
      },
      write<float>(data));
  EXPECT_THAT(s.download<float>(data).get(), ::testing::ElementsAre(1, 4, 9));
}

} // namespace
} // namespace troupe
