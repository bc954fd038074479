#include "tools/serve/nearest.hpp"

#include "tools/serve/refusal.hpp"

#include <Eigen/Core>

#if SERVE_HAS_CUBLAS
#include "troupe/cuda/blas.hpp"
#endif

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

namespace serve {
namespace {

constexpr int vector_count = 8192;
constexpr int width = 32;
constexpr int neighbours = 5;

/// A task: the dot product of each query with each vector. A query's products are contiguous.
void multiply([[maybe_unused]] troupe::task& task, troupe::view<const float> vectors,
              troupe::view<const float> queries, troupe::view<float> products) {
  const int rows = static_cast<int>(queries.size() / width);
#if SERVE_HAS_CUBLAS
  if (task.place().kind == troupe::device_kind::cuda) {
    const float one = 1;
    const float zero = 0;
    troupe::cuda::check(cublasSgemm(troupe::cuda::blas(task), CUBLAS_OP_T, CUBLAS_OP_N,
                                    vector_count, rows, width, &one, vectors.data(), width,
                                    queries.data(), width, &zero, products.data(), vector_count),
                        "cublasSgemm");
    return;
  }
#endif
  using operand = Eigen::Map<const Eigen::MatrixXf>;
  Eigen::Map<Eigen::MatrixXf>{products.data(), vector_count, rows}.noalias() =
      operand{vectors.data(), width, vector_count}.transpose() *
      operand{queries.data(), width, rows};
}

/// Makes a stream's cuBLAS handle and workspace now, since no reservation will cover them.
void prepare(const troupe::stream& stream) {
  const troupe::place where = stream.device().place();
#if SERVE_HAS_CUBLAS
  if (where.kind == troupe::device_kind::cuda) {
    stream.run(troupe::cuda::blas);
    return;
  }
#endif
  if (where.kind != troupe::device_kind::cpu)
    throw std::runtime_error{"this build cannot run the built-in model on " + to_string(where)};
}

float squared_length(std::span<const float> rows, std::size_t row) {
  const auto values = rows.subspan(row * width, width);
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0F);
}

class nearest final : public model {
public:
  explicit nearest(const troupe::stream& loader) {
    std::minstd_rand random; // Simple enough for a client to repeat.
    std::vector<float> values(std::size_t{vector_count} * width);
    for (float& value : values)
      value = static_cast<float>(random() % 2001) / 1000 - 1;
    for (std::size_t i = 0; i < vector_count; ++i)
      squared_lengths_.push_back(squared_length(values, i));
    vectors_ = loader.allocate(values.size() * sizeof(float));
    loader.upload(vectors_, std::move(values)).sync().get();
  }

  const serve::signature& signature() const override { return signature_; }

  launch start(const troupe::stream& on, const troupe::task_options& terms,
               std::shared_ptr<const tensors> inputs) override {
    const std::span<const float> host_queries = inputs->front().as<float>();
    if (host_queries.empty())
      reject("there must be at least one query");
    const std::size_t product_bytes = host_queries.size_bytes() / width * vector_count;

    troupe::buffer queries = on.allocate(host_queries.size_bytes(), *terms.budget);
    auto products = std::make_shared<troupe::buffer>(on.allocate(product_bytes, *terms.budget));
    on.upload(queries, host_queries);
    on.submit(terms, multiply, troupe::read<float>(vectors_), troupe::read<float>(queries),
              troupe::overwrite<float>(*products));
    if (!products->place().on_host()) {
      troupe::buffer pinned = on.device().allocate_pinned(product_bytes);
      on.copy(pinned, *products);
      *products = std::move(pinned); // The copy keeps the device's block for as long as it needs.
    }
    return {products->idle(), [this, products, inputs = std::move(inputs)] {
              return select(inputs->front(), static_cast<const float*>(products->data()));
            }};
  }

private:
  tensors select(const tensor& queries, const float* products) const {
    const shape result{queries.shape[0], neighbours};
    tensors outputs{tensor::make(datatype::i64, result), tensor::make(datatype::f32, result)};
    for (std::size_t row = 0; row < static_cast<std::size_t>(result[0]); ++row) {
      const float own = squared_length(queries.as<float>(), row);
      if (!std::isfinite(own))
        reject("a query is too long to measure, or holds a value that is not finite");

      // Sorted, nearest first. The last place is for a newcomer.
      std::array<std::pair<float, std::size_t>, neighbours + 1> best;
      best.fill({std::numeric_limits<float>::infinity(), 0});
      for (std::size_t i = 0; i < vector_count; ++i) {
        const float score = squared_lengths_[i] - 2 * products[row * vector_count + i];
        if (score < best[neighbours - 1].first) {
          best.back() = {score, i};
          std::ranges::sort(best);
        }
      }
      for (std::size_t k = 0; k < neighbours; ++k) {
        outputs[0].as<std::size_t>()[row * neighbours + k] = best[k].second;
        outputs[1].as<float>()[row * neighbours + k] = std::max(own + best[k].first, 0.0F);
      }
    }
    return outputs;
  }

  const serve::signature signature_{.platform = "troupe",
                                    .inputs = {{"queries", datatype::f32, shape{dynamic, width}}},
                                    .outputs = {
                                        {"indices", datatype::i64, shape{dynamic, neighbours}},
                                        {"distances", datatype::f32, shape{dynamic, neighbours}},
                                    }};
  troupe::buffer vectors_;
  std::vector<float> squared_lengths_;
};

} // namespace

std::unique_ptr<model> load_nearest(std::span<const troupe::stream> streams) {
  std::ranges::for_each(streams, prepare);
  return std::make_unique<nearest>(streams.front());
}

} // namespace serve
