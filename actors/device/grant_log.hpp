#pragma once

#include "actors/device/summary_tree.hpp"
#include "actors/shared/budget_state.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <utility>

namespace troupe::detail {

/// What was granted while others waited, and has not been dropped. Grants are numbered in one
/// sequence with the requests, so it can say how much has gone to others since a waiter came.
/// A scope is a budget, or null for the device. Single-threaded.
class grant_log {
public:
  struct grant {
    std::size_t bytes;
    const budget_state* budget; ///< If it counts for one. Only to look up, since it may be gone.
    bool counts_for_device;
  };

  void add(std::uint64_t number, const grant& made) noexcept {
    nofail([&] { grants_.emplace(number, made); });
    for_each_key(number, made,
                 [&](const key& each) { nofail([&] { bytes_.insert(each, made.bytes); }); });
  }

  /// @pre It is in the log.
  grant remove(std::uint64_t number) noexcept {
    const grant gone = grants_.extract(number).mapped();
    for_each_key(number, gone, [this](const key& each) { bytes_.erase(each); });
    return gone;
  }

  [[nodiscard]] std::size_t bytes_since(std::uint64_t number,
                                        const budget_state* scope) const noexcept {
    return bytes_.combine_below(key_of(scope, UINT64_MAX)) -
           bytes_.combine_below(key_of(scope, number));
  }

private:
  using key = std::pair<std::uintptr_t, std::uint64_t>;

  static key key_of(const budget_state* scope, std::uint64_t number) noexcept {
    return {reinterpret_cast<std::uintptr_t>(scope), number};
  }

  template <class Fn>
  static void for_each_key(std::uint64_t number, const grant& of, Fn visit) noexcept {
    if (of.counts_for_device)
      visit(key_of(nullptr, number));
    if (of.budget != nullptr)
      visit(key_of(of.budget, number));
  }

  std::unordered_map<std::uint64_t, grant> grants_;
  summary_tree<key, std::size_t, std::plus<>> bytes_;
};

} // namespace troupe::detail
