#include "tools/output/failure.hpp"
#include "tools/replay/verifier.hpp"
#include "troupe/troupe.hpp"

#include <gmock/gmock.h>

#include <string>

namespace {

auto fails_with(const std::string& reason) {
  return testing::Throws<tools::failure>(
      testing::AllOf(testing::Property(&tools::failure::code, tools::exit_code::fault),
                     testing::Property(&tools::failure::what, testing::HasSubstr(reason))));
}

class replay_verifier : public testing::Test {
protected:
  troupe::buffer patterned(std::size_t bytes, std::size_t line) {
    troupe::buffer block = stream.allocate(bytes);
    verifier.write_pattern(stream, block, line);
    return block;
  }

  /// The failure that checking `block` throws, or nothing.
  std::string verdict_on(const troupe::buffer& block) {
    try {
      verifier.check(stream, block, 99);
      return "";
    } catch (const tools::failure& why) {
      EXPECT_EQ(why.code(), tools::exit_code::fault);
      return why.what();
    }
  }

  troupe::runtime runtime{troupe::config::from_env()};
  troupe::stream stream = runtime.device("cpu").make_stream();
  replay::verifier verifier;
};

TEST_F(replay_verifier, passes_blocks_that_nobody_touched) {
  for (const std::size_t bytes : {0U, 1U, 4096U, 4097U, 5'000'003U})
    EXPECT_EQ(verdict_on(patterned(bytes, 2)), "") << bytes;
}

TEST_F(replay_verifier, finds_one_wrong_bit_in_a_small_block_or_at_the_ends_of_a_large_one) {
  using place = std::pair<std::size_t, std::size_t>;
  for (const auto& [bytes, at] : {place{4096, 2000}, {1'000'000, 0}, {1'000'000, 999'999}}) {
    troupe::buffer block = patterned(bytes, 2);
    stream.submit([](troupe::task&, troupe::view<std::byte> one) { one[0] ^= std::byte{1}; },
                  troupe::write(block, {at, 1}));
    EXPECT_THAT(verdict_on(block),
                testing::StartsWith("line 99: verification failed: byte " + std::to_string(at) +
                                    " of the block from line 2 is"));
  }
}

TEST_F(replay_verifier, samples_the_inside_of_a_large_block) {
  troupe::buffer block = patterned(1'000'000, 2);
  stream.fill(troupe::write(block, {256, 1'000'000 - 512}), 0);
  EXPECT_THAT(verdict_on(block), testing::HasSubstr("verification failed"));
}

TEST_F(replay_verifier, tells_one_block_from_another) {
  const troupe::buffer first = patterned(64, 2);
  troupe::buffer second = patterned(64, 3);
  stream.copy(second, first);
  EXPECT_EQ(verdict_on(first), "");
  EXPECT_THAT(verdict_on(second), testing::HasSubstr("block from line 3"));
}

TEST(replay_address_map, allows_neighbours_and_refuses_any_overlap) {
  replay::address_map live;
  live.insert(1000, 100, 2);
  EXPECT_THAT([&] { live.insert(901, 100, 3); }, fails_with("live block from line 2"));
  EXPECT_THAT([&] { live.insert(1099, 100, 3); }, fails_with("live block from line 2"));
  EXPECT_THAT([&] { live.insert(1000, 100, 3); }, fails_with("live block from line 2"));
  EXPECT_THAT([&] { live.insert(1050, 1, 3); }, fails_with("live block from line 2"));
  EXPECT_THAT([&] { live.insert(500, 1000, 3); }, fails_with("live block from line 2"));

  live.insert(900, 100, 4);
  live.insert(1100, 100, 5);
  EXPECT_EQ(live.remove(1000), 2U);
  EXPECT_NO_THROW(live.insert(1000, 100, 6));
}

} // namespace
