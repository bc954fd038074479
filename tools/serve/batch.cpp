#include "tools/serve/batch.hpp"

#include <algorithm>
#include <stdexcept>

namespace serve {

std::size_t rows_of(const tensors& all) {
  const auto agrees = [&](const tensor& each) {
    return !each.shape.empty() && each.shape[0] == all[0].shape[0];
  };
  return !all.empty() && std::ranges::all_of(all, agrees)
             ? static_cast<std::size_t>(all[0].shape[0])
             : 0;
}

batch::batch(std::shared_ptr<const tensors> first) : parts_{std::move(first)} {
  size_.rows = std::max(rows_of(*parts_[0]), std::size_t{1});
  size_.row_bytes = bytes_of(*parts_[0]) / size_.rows;
}

bool batch::accepts(const tensors& other) const {
  const auto same_row = [](const tensor& a, const tensor& b) {
    return std::ranges::equal(std::span{a.shape}.subspan(1), std::span{b.shape}.subspan(1));
  };
  return rows_of(*parts_[0]) != 0 && rows_of(other) != 0 &&
         std::ranges::equal(*parts_[0], other, same_row);
}

void batch::add(std::shared_ptr<const tensors> other) {
  size_.rows += rows_of(*other);
  parts_.push_back(std::move(other));
}

std::shared_ptr<const tensors> batch::merge() const {
  if (parts_.size() == 1)
    return parts_[0];
  const auto merged = std::make_shared<tensors>(*parts_[0]);
  for (const auto& part : std::span{parts_}.subspan(1)) {
    for (std::size_t i = 0; i < merged->size(); ++i) {
      tensor& whole = (*merged)[i];
      const tensor& piece = (*part)[i];
      whole.shape[0] += piece.shape[0];
      whole.data.insert(whole.data.end(), piece.data.begin(), piece.data.end());
    }
  }
  return merged;
}

std::vector<tensors> batch::split(tensors outputs) const {
  std::vector<tensors> answers(parts_.size());
  if (parts_.size() == 1) {
    answers[0] = std::move(outputs);
    return answers;
  }
  if (rows_of(outputs) != size_.rows)
    throw std::runtime_error{"its outputs do not have a row for each row of input"};
  for (const tensor& whole : outputs) {
    const auto row_bytes = static_cast<std::int64_t>(whole.data.size() / size_.rows);
    auto next = whole.data.begin();
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      tensor& piece = answers[i].emplace_back(tensor{whole.type, whole.shape, {}});
      piece.shape[0] = parts_[i]->front().shape[0];
      piece.data.assign(next, next + piece.shape[0] * row_bytes);
      next += piece.shape[0] * row_bytes;
    }
  }
  return answers;
}

} // namespace serve
