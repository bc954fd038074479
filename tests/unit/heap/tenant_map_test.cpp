#include "actors/heap/tenant_map.hpp"

#include "tests/support/expect.hpp"

#include <array>

namespace troupe::detail {
namespace {

TEST(tenant_map, agrees_with_a_tenant_for_each_byte) {
  std::mt19937_64 random = testing::seeded_random();
  std::array<std::byte, 64> memory{};
  std::array<tenant_id, memory.size()> holders{};
  tenant_map map;
  for (int round = 0; round < 5000; ++round) {
    const std::size_t begin = random() % memory.size();
    const std::size_t end = begin + 1 + random() % std::min<std::size_t>(12, memory.size() - begin);
    const extent range{memory.data() + begin, memory.data() + end};
    const tenant_id tenant = random() % 3;

    extent foreign;
    tenant_id all = no_tenant;
    for (std::size_t at = begin; at < end; ++at) {
      all = either(all, holders.at(at));
      if (holders.at(at) != no_tenant && holders.at(at) != tenant)
        foreign = foreign.hull({memory.data() + at, memory.data() + at + 1});
    }
    ASSERT_EQ(map.tenants_in(range), all);
    ASSERT_EQ(map.foreign_to(tenant, range).begin, foreign.begin);
    ASSERT_EQ(map.foreign_to(tenant, range).end, foreign.end);

    const bool replaces = random() % 4 != 0;
    replaces ? map.set(range, tenant) : map.add(range, tenant);
    for (std::size_t at = begin; at < end; ++at)
      holders.at(at) = replaces ? tenant : either(holders.at(at), tenant);
  }
}

} // namespace
} // namespace troupe::detail
