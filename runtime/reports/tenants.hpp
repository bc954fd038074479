#pragma once

#include "actors/trace/recorder.hpp"

#include <optional>
#include <string_view>
#include <unordered_map>

namespace troupe::detail {

/// Follows a recording, and knows as of its latest event what each budget is called and which of
/// them each block is charged to. The names last as long as the recorder.
class tenants {
public:
  /// Empty for no budget.
  using name = std::optional<std::string_view>;

  void add(const recorder::entry& next) {
    holders_.erase(std::exchange(returned_, nullptr)); // Only now, so that its event could ask.
    if (const auto* made = std::get_if<event::budget_made>(&next.what))
      names_[made->budget] = next.text;
    else if (const auto* charged = std::get_if<event::charged>(&next.what))
      holders_[charged->address] = names_.at(charged->budget);
    else if (const auto* returned = std::get_if<event::returned>(&next.what))
      returned_ = returned->address;
  }

  [[nodiscard]] name name_of(const budget_state* budget) const {
    return budget != nullptr ? name{names_.at(budget)} : std::nullopt;
  }

  [[nodiscard]] name holder_of(const std::byte* address) const {
    const auto found = holders_.find(address);
    return found != holders_.end() ? name{found->second} : std::nullopt;
  }

private:
  std::unordered_map<const budget_state*, std::string_view> names_;
  std::unordered_map<const std::byte*, std::string_view> holders_;
  const std::byte* returned_ = nullptr;
};

} // namespace troupe::detail
