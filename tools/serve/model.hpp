#pragma once

#include "tools/serve/refusal.hpp"
#include "tools/serve/tensor.hpp"
#include "troupe/troupe.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace serve {

/// In a port's shape, a dimension that may have any size.
inline constexpr std::int64_t dynamic = -1;

/// One input or output.
struct port {
  std::string name;
  datatype type{};
  std::optional<serve::shape> shape; ///< Empty if even the rank may vary.
};

struct signature {
  std::string platform;
  std::vector<port> inputs;
  std::vector<port> outputs;
};

/// Work that a model has queued.
struct launch {
  troupe::future<void> finished;
  std::function<tensors()> outputs; ///< To be called once that has succeeded.
};

struct model_weights {
  troupe::region region{};         ///< Empty if they are in none.
  std::size_t evictable_bytes = 0; ///< The pages that they take when resident. None, if they stay.
};

/// Throws a `refusal` unless requests to such a model can be merged up to so many rows.
inline void check_batchable(const signature& model, std::size_t max_batch) {
  for (const std::vector<port>* ports : {&model.inputs, &model.outputs})
    for (const port& each : *ports)
      if (max_batch > 1 && each.shape && (each.shape->empty() || each.shape->front() != dynamic))
        reject("requests cannot be merged, since '{}' has no dynamic first dimension", each.name);
}

/// Thread-safe. It must outlive the work that it queues, and go before the runtime does.
class model {
public:
  virtual ~model() = default;

  [[nodiscard]] virtual const serve::signature& signature() const = 0;
  [[nodiscard]] const model_weights& weights() const { return weights_; }

  /// Queues one run, and charges its memory to `terms.budget`. May wait for the driver, but not for
  /// the device. `inputs` fit the signature. If their values do not suit, a `refusal` is thrown by
  /// this, by the task, or by `outputs`.
  [[nodiscard]] virtual launch start(const troupe::stream& on, const troupe::task_options& terms,
                                     std::shared_ptr<const tensors> inputs) = 0;

protected:
  model_weights weights_;
};

} // namespace serve
