#pragma once

#include "tools/serve/event.hpp"
#include "tools/serve/model.hpp"

#include <list>
#include <map>
#include <stop_token>

namespace serve {

/// Keeps what the batches, restores and loads under way need within the limit. A reservation can
/// push weights out, but weights cannot push a reservation out. So without this, batches could
/// reserve so much that none of their models could come in. For the event loop's thread.
///
/// The granted claims, with each of their models counted once, are within the capacity, unless
/// there is only one.
class working_set {
public:
  /// For a server that evicts nothing, and so grants every claim at once.
  static constexpr std::size_t unbounded = PTRDIFF_MAX;

  /// troupe gives a reservation its memory in mappings of up to `mapping_bytes`.
  explicit working_set(std::size_t capacity, std::size_t mapping_bytes = 1)
      : capacity_(capacity), mapping_bytes_(mapping_bytes) {}

  /// A place in line for room, and then the room.
  class claim {
  public:
    /// For `bytes`, and for the weights of a model if one is given.
    claim(working_set& all, std::size_t bytes, const model* user = nullptr);
    claim(const claim&) = delete;
    claim& operator=(const claim&) = delete;
    ~claim();

    /// Throws once `stop` is set, which must be done on the loop's thread.
    asio::awaitable<void> wait(std::stop_token stop);

  private:
    friend working_set;

    working_set& all_;
    std::size_t bytes_;
    const model* user_;
    bool granted_ = false;
    event settled_;
  };

  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  /// The most that a reservation can keep from the weights: every mapping that it reaches into.
  [[nodiscard]] std::size_t footprint_of(std::size_t reserved_bytes) const;

  /// The largest reservation that leaves room for so many weights. Zero if none does.
  [[nodiscard]] std::size_t most_reserved_beside(std::size_t weight_bytes) const;

  [[nodiscard]] std::size_t waiting() const { return line_.size(); }

private:
  /// What granting it would add, or taking it back has freed.
  [[nodiscard]] std::size_t cost_of(const claim& next) const;
  void grant_in_order();

  std::size_t capacity_;
  std::size_t mapping_bytes_;
  std::size_t granted_bytes_ = 0;
  std::map<const model*, std::size_t> users_; ///< How many granted claims each has.
  std::list<claim*> line_;
};

} // namespace serve
