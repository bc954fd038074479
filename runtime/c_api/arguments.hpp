#pragma once

// What the C functions are given.

#include "troupe/budget.hpp"
#include "troupe/region.hpp"
#include "troupe/troupe.h"

#include <algorithm>
#include <cstring>
#include <string>

struct troupe_budget {
  troupe::budget handle;
};

struct troupe_region {
  troupe_device* device = nullptr;
  troupe::region handle{};
};

namespace troupe::detail {

template <class T>
T& require(T* given, const char* name) {
  if (given == nullptr)
    throw error{errc::invalid_argument, std::string{"the argument \""} + name + "\" is null"};
  return *given;
}

/// Reads a struct that the caller knows in an older or a newer size. Null is all zero.
template <class Struct>
Struct copy_in(const Struct* from, std::size_t bytes) noexcept {
  Struct all{};
  if (from != nullptr)
    std::memcpy(&all, from, std::min(bytes, sizeof all));
  return all;
}

/// Fills such a struct.
template <class Struct>
void copy_out(const Struct& all, Struct& to, std::size_t bytes) noexcept {
  std::memset(&to, 0, bytes);
  std::memcpy(&to, &all, std::min(bytes, sizeof all));
}

} // namespace troupe::detail
