#pragma once

#include "troupe/error.hpp"

#include <gmock/gmock.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>
#include <string>

namespace troupe::testing {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// Passes if `call` throws an error with this code, whose message contains `words`.
template <class Fn>
::testing::AssertionResult fails_with(errc code, std::string_view words, Fn call) {
  try {
    call();
  } catch (const error& thrown) {
    if (thrown.code() == code && std::string_view{thrown.what()}.find(words) != std::string::npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << thrown.code().message() << ": " << thrown.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

#define EXPECT_ERROR(expression, code, words)                                                      \
  EXPECT_TRUE(                                                                                     \
      ::troupe::testing::fails_with(::troupe::errc::code, words, [&] { (void)(expression); }))

/// A generator whose seed is printed, and is TROUPE_TEST_SEED if that is set.
inline std::mt19937_64 seeded_random() {
  const char* given = std::getenv("TROUPE_TEST_SEED");
  const std::uint64_t seed = given != nullptr ? std::stoull(given) : std::random_device{}();
  std::cout << "TROUPE_TEST_SEED=" << seed << std::endl;
  return std::mt19937_64{seed};
}

} // namespace troupe::testing
