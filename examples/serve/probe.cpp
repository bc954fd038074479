#include "examples/serve/probe.hpp"

#include "examples/serve/batch.hpp"
#include "examples/serve/refusal.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace serve {
namespace {

template <class T>
constexpr bool is_integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// Values that most models take. No number is zero, since an integer division by it is fatal.
template <class T>
T plausible(std::mt19937& random) {
  if constexpr (std::is_floating_point_v<T>)
    return std::uniform_real_distribution<T>{T{0.125}, T{2}}(random);
  else if constexpr (std::is_same_v<T, half>)
    return static_cast<half>(0x3e00 + random() % 0x200);
  else
    return static_cast<T>((is_integer<T> ? 1 : 0) + random() % 2);
}

bool holds_integers(datatype type) {
  return with_element(type, []<class T>(T) { return is_integer<T>; });
}

/// Leaves a tensor of any other kind as it is.
void fill_integers(tensor& filled, int value) {
  with_element(filled.type, [&]<class T>(T) {
    if constexpr (is_integer<T>)
      std::ranges::fill(filled.as<T>(), static_cast<T>(value));
  });
}

/// Allows for sums in another order, and takes one NaN for another.
bool nearly_equal(const tensor& a, const tensor& b) {
  return a.shape == b.shape && with_element(a.type, [&]<class T>(T) {
           if constexpr (std::is_floating_point_v<T>) {
             T largest = 0;
             for (const T value : a.as<T>())
               if (std::isfinite(value))
                 largest = std::max(largest, std::abs(value));
             return std::ranges::equal(a.as<T>(), b.as<T>(), [&](T x, T y) {
               return x == y || std::abs(x - y) <= largest / 10000 ||
                      (std::isnan(x) && std::isnan(y));
             });
           } else {
             return a.data == b.data;
           }
         });
}

bool is_all_nan(const tensor& output) {
  return !output.data.empty() && with_element(output.type, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>)
      return std::ranges::all_of(output.as<T>(), [](T value) { return std::isnan(value); });
    else
      return false;
  });
}

/// Made-up requests, whose dynamic dimensions after the first have one length.
class trial {
public:
  trial(model& tried, troupe::stream on, std::int64_t length)
      : model_(tried), stream_(std::move(on)), length_(length) {
    const std::vector<port>& inputs = model_.signature().inputs;
    for (std::size_t index = 0; index < inputs.size(); ++index)
      if (holds_integers(inputs[index].type) && !takes_two(index))
        held_at_one_.push_back(index);
  }

  /// Throws if the model fails, or if the answers agree for want of anything to tell rows apart.
  bool keeps_rows_apart() {
    std::optional<batch> together;
    std::vector<tensors> alone;
    for (const std::int64_t rows : {1, 2, 1, 1}) {
      const auto inputs = made_up(rows);
      alone.push_back(run(inputs));
      if (together)
        together->add(inputs);
      else
        together.emplace(inputs);
    }
    const tensors merged = run(together->merge());
    const auto agree = [](const tensors& a, const tensors& b) {
      return std::ranges::equal(a, b, nearly_equal);
    };
    if (!std::ranges::equal(alone, together->split(merged), agree))
      return false;
    if (held_at_one_.size() == model_.signature().inputs.size())
      throw std::runtime_error{"no input takes a 2, so its rows were all alike"};
    if (std::ranges::any_of(merged, is_all_nan))
      throw std::runtime_error{"an output was all NaN"};
    return true;
  }

private:
  /// An index into a table of two does not.
  bool takes_two(std::size_t index) {
    const auto inputs = made_up(1);
    for (tensor& each : *inputs)
      fill_integers(each, 1);
    fill_integers((*inputs)[index], 2);
    try {
      run(inputs);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  std::shared_ptr<tensors> made_up(std::int64_t rows) {
    auto inputs = std::make_shared<tensors>();
    for (const port& each : model_.signature().inputs) {
      shape dimensions = *each.shape;
      std::ranges::replace(dimensions, dynamic, length_);
      dimensions[0] = rows;
      tensor& made = inputs->emplace_back(tensor::make(each.type, std::move(dimensions)));
      with_element(each.type, [&]<class T>(T) {
        std::ranges::generate(made.as<T>(), [&] { return plausible<T>(random_); });
      });
    }
    for (const std::size_t index : held_at_one_)
      fill_integers((*inputs)[index], 1);
    return inputs;
  }

  tensors run(std::shared_ptr<const tensors> inputs) {
    const troupe::budget everything =
        stream_.device().make_budget("probe", troupe::memory_size::percent(100));
    launch started = model_.start(stream_, {.budget = &everything}, std::move(inputs));
    started.finished.get();
    return started.outputs();
  }

  model& model_;
  troupe::stream stream_;
  std::int64_t length_;
  std::vector<std::size_t> held_at_one_;
  std::mt19937 random_;
};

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
      if (trial{tried, on, length}.keeps_rows_apart())
        return std::nullopt;
      return "its answer for one row depends on the others";
    } catch (const std::exception& why) {
      failure = why.what();
    }
  }
  return "a trial failed: " + failure;
}

} // namespace serve
