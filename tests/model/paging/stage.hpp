#pragma once

#include "tests/model/backend.hpp"
#include "tests/model/paging/allowance.hpp"
#include "tests/model/paging/script.hpp"
#include "tests/model/paging/source_file.hpp"
#include "tests/model/supervisor.hpp"
#include "troupe/troupe.hpp"

#include <array>

namespace troupe::model::paging {

/// What the clients of a script share. They may call its `const` members at once.
class stage {
public:
  stage(const script& plan, const source_file& file, supervisor& watch);

  /// Null for owner 0.
  [[nodiscard]] const budget* budget_of(std::size_t owner) const {
    return owner != 0 ? &budgets_.at(owner) : nullptr;
  }

  /// Leave to keep pages that cannot be evicted, or null. An ordinary block may keep more of the
  /// device than its budget is charged for.
  [[nodiscard]] ticket take_spare(std::size_t owner, std::size_t charged_pages,
                                  std::size_t device_pages) const;

  /// Of the owner's budget, or for owner 0 of the device, until all is still.
  void lower_limit(std::size_t owner, std::size_t bytes) const;

  void check_limits() const;

  /// Whether `check_limits` has found saved copies there.
  [[nodiscard]] bool saved_to_host() const { return saved_to_host_; }
  [[nodiscard]] bool saved_to_disk() const { return saved_to_disk_; }

  /// Drops its own handles, and fails unless all memory then comes back.
  /// @pre The clients have gone.
  void expect_empty();

  void shut_down();

  const script& plan;
  const source_file& file;
  supervisor& watch;
  const backend& driver;
  runtime rt;
  device dev;
  std::vector<stream> streams;

private:
  void leave_marks() const;
  [[nodiscard]] std::string leftovers() const;

  std::array<budget, owner_count> tenants_;
  std::array<budget, owner_count> budgets_; ///< Each tenant's own, or its reservation.
  allowance spare_;
  std::array<allowance, owner_count> spare_in_budget_;
  sparse_buffer ballast_;
  void* adopted_ = nullptr;
  mutable std::atomic<bool> saved_to_host_ = false;
  mutable std::atomic<bool> saved_to_disk_ = false;
};

} // namespace troupe::model::paging
