#include "examples/serve/probe.hpp"

#include "examples/serve/batch.hpp"
#include "examples/serve/refusal.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace serve {
namespace {

/// Values that most models take: integers that can be indices or masks, and positive numbers.
template <class T>
T plausible(std::mt19937& random) {
  if constexpr (std::is_floating_point_v<T>)
    return std::uniform_real_distribution<T>{T{0.125}, T{2}}(random);
  else if constexpr (std::is_same_v<T, half>)
    return static_cast<half>(0x3e00 + random() % 0x200);
  else
    return static_cast<T>(random() % 2);
}

std::shared_ptr<const tensors> made_up(const signature& wanted, std::int64_t rows,
                                       std::int64_t length, std::mt19937& random) {
  const auto inputs = std::make_shared<tensors>();
  for (const port& each : wanted.inputs) {
    shape dimensions = *each.shape;
    std::ranges::replace(dimensions, dynamic, length);
    dimensions[0] = rows;
    tensor& made = inputs->emplace_back(tensor::make(each.type, std::move(dimensions)));
    with_element(each.type, [&]<class T>(T) {
      std::ranges::generate(made.as<T>(), [&] { return plausible<T>(random); });
    });
  }
  return inputs;
}

/// Allows for sums in another order.
bool nearly_equal(const tensor& a, const tensor& b) {
  return a.shape == b.shape && with_element(a.type, [&]<class T>(T) {
           if constexpr (std::is_floating_point_v<T>) {
             T largest = 0;
             for (const T value : a.as<T>())
               largest = std::max(largest, std::abs(value));
             return std::ranges::equal(a.as<T>(), b.as<T>(), [&](T x, T y) {
               return std::abs(x - y) <= largest / 10000;
             });
           } else {
             return a.data == b.data;
           }
         });
}

bool keeps_rows_apart(model& tried, const troupe::stream& on, std::int64_t length) {
  const troupe::budget everything =
      on.device().make_budget("probe", troupe::memory_size::percent(100));
  const auto run = [&](std::shared_ptr<const tensors> inputs) {
    launch started = tried.start(on, {.budget = &everything}, std::move(inputs));
    started.finished.get();
    return started.outputs();
  };

  std::mt19937 random;
  std::optional<batch> together;
  std::vector<tensors> alone;
  for (const std::int64_t rows : {1, 2, 1, 1}) {
    const auto inputs = made_up(tried.signature(), rows, length, random);
    alone.push_back(run(inputs));
    if (together)
      together->add(inputs);
    else
      together.emplace(inputs);
  }
  return std::ranges::equal(
      alone, together->split(run(together->merge())),
      [](const tensors& a, const tensors& b) { return std::ranges::equal(a, b, nearly_equal); });
}

} // namespace

std::optional<std::string> objection_to_batching(model& tried, const troupe::stream& on) {
  if (tried.signature().inputs.empty())
    return "it has no inputs";
  for (const port& each : tried.signature().inputs)
    if (!each.shape || each.shape->empty() || each.shape->front() != dynamic)
      return excerpt(each.name) + " has no dynamic first dimension";

  std::string failure;
  for (const std::int64_t length : {8, 64}) { // The first is too small for most image models.
    try {
      if (keeps_rows_apart(tried, on, length))
        return std::nullopt;
      return "its answer for one row depends on the others";
    } catch (const std::exception& why) {
      failure = why.what();
    }
  }
  return "a trial failed: " + failure;
}

} // namespace serve
