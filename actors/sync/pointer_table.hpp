#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

namespace troupe::detail {

/// A map from addresses to values, for interfaces that free by pointer. Any thread may call it, and
/// none waits for another. It is a hash trie: an entry takes the first vacant slot on its key's
/// path. Nodes stay, so its size follows the most entries that it has held at once.
///
/// A key is neither null nor all ones. Its value must not be taken while another thread uses it.
template <class Value>
class pointer_table {
public:
  pointer_table() = default;
  pointer_table(const pointer_table&) = delete;
  pointer_table& operator=(const pointer_table&) = delete;

  /// Adds another entry if the key has one already.
  Value& insert(const void* pointer, Value value) {
    const auto key = reinterpret_cast<std::uintptr_t>(pointer);
    node* at = &root_;
    for (std::uint64_t path = hash(key);; path <<= step_bits) {
      for (std::size_t slot = 0; slot < width; ++slot) {
        if (!at->claim(slot, vacant))
          continue;
        at->values[slot] = std::move(value);
        at->keys[slot].store(key, std::memory_order_release);
        return at->values[slot];
      }
      at = &at->grow(branch_of(path));
    }
  }

  /// Null if there is no entry.
  [[nodiscard]] Value* find(const void* pointer) noexcept {
    const auto [at, slot] = locate(pointer);
    return at != nullptr ? &at->values[slot] : nullptr;
  }

  std::optional<Value> take(const void* pointer) noexcept {
    for (;;) { // Again if another thread has taken this entry, since the key may have more.
      const auto [at, slot] = locate(pointer);
      if (at == nullptr)
        return std::nullopt;
      if (!at->claim(slot, reinterpret_cast<std::uintptr_t>(pointer)))
        continue;
      std::optional<Value> taken = std::exchange(at->values[slot], {});
      at->keys[slot].store(vacant, std::memory_order_release);
      return taken;
    }
  }

  /// @pre No other thread uses the table.
  template <class Fn>
  void for_each(const Fn& fn) {
    root_.for_each(fn);
  }

private:
  static constexpr int step_bits = 3;
  static constexpr std::size_t width = 1U << step_bits;
  static constexpr std::uintptr_t vacant = 0;
  static constexpr std::uintptr_t changing = ~vacant;

  struct node {
    ~node() {
      for (const auto& child : children)
        delete child.load();
    }

    bool claim(std::size_t slot, std::uintptr_t expected) noexcept {
      return keys[slot].load(std::memory_order_relaxed) == expected &&
             keys[slot].compare_exchange_strong(expected, changing, std::memory_order_acquire);
    }

    node& grow(std::size_t branch) {
      node* child = children[branch];
      if (child != nullptr)
        return *child;
      auto made = std::make_unique<node>();
      return children[branch].compare_exchange_strong(child, made.get()) ? *made.release() : *child;
    }

    template <class Fn>
    void for_each(const Fn& fn) {
      for (std::size_t slot = 0; slot < width; ++slot) {
        if (keys[slot] != vacant)
          fn(values[slot]);
        if (node* child = children[slot])
          child->for_each(fn);
      }
    }

    std::array<std::atomic<std::uintptr_t>, width> keys{};
    std::array<std::atomic<node*>, width> children{};
    std::array<Value, width> values{};
  };

  /// Fibonacci hashing, whose best bits are the highest.
  static std::uint64_t hash(std::uintptr_t key) noexcept { return key * 0x9e37'79b9'7f4a'7c15U; }
  static std::size_t branch_of(std::uint64_t path) noexcept { return path >> (64 - step_bits); }

  std::pair<node*, std::size_t> locate(const void* pointer) noexcept {
    const auto key = reinterpret_cast<std::uintptr_t>(pointer);
    node* at = key != vacant && key != changing ? &root_ : nullptr;
    for (std::uint64_t path = hash(key); at != nullptr; path <<= step_bits) {
      for (std::size_t slot = 0; slot < width; ++slot)
        if (at->keys[slot].load(std::memory_order_acquire) == key)
          return {at, slot};
      at = at->children[branch_of(path)];
    }
    return {};
  }

  node root_;
};

} // namespace troupe::detail
