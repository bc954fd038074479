#pragma once

#include "examples/decode/kernels.hpp"
#include "examples/decode/kv_cache.hpp"

#include <span>
#include <vector>

namespace decode {

/// The most tokens in one batch. A longer prompt takes several.
inline constexpr std::size_t batch_tokens = 128;

/// A request's part of a batch. Its cache has `position` tokens, and memory for these too.
struct chunk {
  const troupe::sparse_buffer* cache;
  std::size_t position;
  std::span<const token> tokens;
};

/// Runs a model on a stream of its own, as one task for each layer and for each slice of the
/// embeddings. A task declares only the weights that it reads, so no others have to be in memory.
class forward_pass {
public:
  forward_pass(const troupe::device& device, const model& to_run);

  /// Queues the tasks, and completes with each chunk's next token. Borrows `batch` for the call.
  [[nodiscard]] troupe::future<std::vector<candidate>> submit(std::span<const chunk> batch);

  /// About the most memory that one of its tasks declares, apart from the caches.
  [[nodiscard]] std::size_t task_bytes() const noexcept;

  const model& gpt;
  const troupe::stream stream;
  const kv_layout layout;

private:
  void submit_embedding(std::span<const chunk> batch);
  void submit_layer(std::span<const chunk> batch, std::size_t index);
  void submit_choice(std::span<const chunk> batch);

  troupe::buffer hidden_;
  troupe::buffer best_;
  troupe::buffer scratch_; // No task reads what another left here, so an eviction discards it.
};

} // namespace decode
