#pragma once

#include "actors/sync/append_only_list.hpp"
#include "actors/sync/figure.hpp"
#include "actors/sync/flag.hpp"

#include <cstdint>

namespace troupe::detail {

/// A count that lasts as long as the process, and rises as each of its owners ends.
struct lifetime_count {
  figure<std::uint32_t> ended;
  flag taken;
};

/// Lets others tell that its owner has been destroyed, as a weak pointer would, but with no write
/// to shared memory: they keep the count's address and its value, and compare later.
class lifetime {
public:
  lifetime() : count(take_count()) {}
  lifetime(const lifetime&) = delete;
  lifetime& operator=(const lifetime&) = delete;

  ~lifetime() {
    count.ended.add(1);
    count.taken.clear();
  }

  lifetime_count& count;

private:
  static lifetime_count& take_count() {
    static auto& counts = *new append_only_list<lifetime_count>;
    for (;; counts.emplace())
      if (lifetime_count* spare = counts.find([](auto& each) { return each.taken.set(); }))
        return *spare;
  }
};

} // namespace troupe::detail
