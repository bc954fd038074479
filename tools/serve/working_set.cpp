#include "tools/serve/working_set.hpp"

#include "tools/serve/refusal.hpp"

#include <algorithm>

namespace serve {

working_set::claim::claim(working_set& all, std::size_t bytes, const model* user)
    : all_(all), bytes_(bytes), user_(user) {
  all_.line_.push_back(this);
  all_.grant_in_order();
}

working_set::claim::~claim() {
  if (granted_) {
    if (--all_.users_.at(user_) == 0)
      all_.users_.erase(user_);
    all_.granted_bytes_ -= all_.cost_of(*this);
  } else {
    all_.line_.remove(this);
  }
  all_.grant_in_order();
}

asio::awaitable<void> working_set::claim::wait(std::stop_token stop) {
  const std::stop_callback wake{stop, [this] { settled_.set(); }};
  co_await settled_.wait();
  if (!granted_)
    throw refusal{status::unavailable, "it was withdrawn while it waited for memory"};
}

std::size_t working_set::footprint_of(std::size_t reserved_bytes) const {
  return ((reserved_bytes + mapping_bytes_ - 1) / mapping_bytes_ + 1) * mapping_bytes_;
}

std::size_t working_set::most_reserved_beside(std::size_t weight_bytes) const {
  const std::size_t mappings = (capacity_ - std::min(weight_bytes, capacity_)) / mapping_bytes_;
  return mappings == 0 ? 0 : (mappings - 1) * mapping_bytes_;
}

std::size_t working_set::cost_of(const claim& next) const {
  const bool adds_model = next.user_ != nullptr && !users_.contains(next.user_);
  return next.bytes_ + (adds_model ? next.user_->weights().evictable_bytes : 0);
}

void working_set::grant_in_order() {
  while (!line_.empty()) {
    claim& next = *line_.front();
    const std::size_t cost = cost_of(next);
    if (capacity_ != unbounded && !users_.empty() && granted_bytes_ + cost > capacity_)
      return;
    ++users_[next.user_];
    granted_bytes_ += cost;
    line_.pop_front();
    next.granted_ = true;
    next.settled_.set();
  }
}

} // namespace serve
