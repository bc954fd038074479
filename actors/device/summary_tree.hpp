#pragma once

#include <cassert>
#include <memory>
#include <random>
#include <tuple>
#include <utility>

namespace troupe::detail {

/// An ordered map that can combine the values of all keys below any given one, as for a prefix sum
/// or minimum. It is a treap, so each step takes logarithmic time. `Combine` is associative and
/// commutative, and a `Value{}` changes nothing. Single-threaded.
template <class Key, class Value, class Combine>
class summary_tree {
public:
  [[nodiscard]] bool empty() const noexcept { return root_ == nullptr; }

  /// Changes nothing if it throws. @pre The key is new.
  void insert(const Key& key, const Value& value) {
    auto made = std::make_unique<node>(node{key, value, value, random_()});
    auto [lower, upper] = split(std::move(root_), key);
    root_ = join(join(std::move(lower), std::move(made)), std::move(upper));
  }

  /// @pre It has the key.
  void erase(const Key& key) noexcept { erase_from(root_, key); }

  [[nodiscard]] Value combine_below(const Key& bound) const noexcept {
    Value result{};
    for (const node* at = root_.get(); at != nullptr;) {
      const bool counts = at->key < bound;
      if (counts)
        result = Combine{}(result, Combine{}(summary_of(at->lower), at->value));
      at = counts ? at->upper.get() : at->lower.get();
    }
    return result;
  }

private:
  struct node;
  using link = std::unique_ptr<node>;

  struct node {
    Key key;
    Value value;
    Value summary; ///< Of this value and all that hang from it.
    std::minstd_rand::result_type height;
    link lower{};
    link upper{};
  };

  static Value summary_of(const link& tree) noexcept { return tree ? tree->summary : Value{}; }

  static link summarised(link tree) noexcept {
    tree->summary =
        Combine{}(tree->value, Combine{}(summary_of(tree->lower), summary_of(tree->upper)));
    return tree;
  }

  /// Into the keys below `bound`, and the rest.
  static std::pair<link, link> split(link tree, const Key& bound) noexcept {
    link other;
    if (!tree)
      return {};
    if (tree->key < bound) {
      std::tie(tree->upper, other) = split(std::move(tree->upper), bound);
      return {summarised(std::move(tree)), std::move(other)};
    }
    std::tie(other, tree->lower) = split(std::move(tree->lower), bound);
    return {std::move(other), summarised(std::move(tree))};
  }

  static link join(link lower, link upper) noexcept {
    if (!lower || !upper)
      return lower ? std::move(lower) : std::move(upper);
    if (lower->height > upper->height) {
      lower->upper = join(std::move(lower->upper), std::move(upper));
      return summarised(std::move(lower));
    }
    upper->lower = join(std::move(lower), std::move(upper->lower));
    return summarised(std::move(upper));
  }

  static void erase_from(link& tree, const Key& key) noexcept {
    assert(tree != nullptr);
    if (key < tree->key || tree->key < key) {
      erase_from(key < tree->key ? tree->lower : tree->upper, key);
      tree = summarised(std::move(tree));
    } else {
      tree = join(std::move(tree->lower), std::move(tree->upper));
    }
  }

  link root_;
  std::minstd_rand random_;
};

} // namespace troupe::detail
