#pragma once

#include "actors/heap/block.hpp"
#include "actors/shared/block_owner.hpp"
#include "base/interval_set.hpp"

#include <memory>
#include <vector>

namespace troupe::detail {

/// What all threads may know of a sparse buffer. It is its own owner.
struct sparse_block : block, block_owner {
  explicit sparse_block(device_state& device) noexcept
      : block_owner(device, memory_kind::main, reuse_rule::once_finished, nullptr) {
    owner = this;
    purpose = block_purpose::sparse;
  }

  static sparse_block& of(block& sparse) noexcept {
    assert(sparse.purpose == block_purpose::sparse);
    return static_cast<sparse_block&>(sparse);
  }

  std::shared_ptr<budget_state> charged_to; ///< Not as a handle.
  figure<std::size_t> committed_bytes;      ///< Only the device actor changes it.
  figure<std::size_t> commits;              ///< Those that exist.

protected:
  ~sparse_block() = default;
};

/// What a `waiter` is to commit.
struct commit_order {
  commit_order(std::shared_ptr<sparse_block> of, std::vector<interval> parts) noexcept
      : block(std::move(of)), parts(std::move(parts)) {
    block->commits.add(1);
  }

  commit_order(const commit_order&) = delete;
  commit_order& operator=(const commit_order&) = delete;
  ~commit_order() { block->commits.subtract(1); }

  const std::shared_ptr<sparse_block> block;
  const std::vector<interval> parts; ///< None is empty.
};

} // namespace troupe::detail
