#include "tests/conformance/conformance.hpp"

#include <thread>

namespace troupe::testing {
namespace {

/// Runs random commands on several streams, and the same commands one at a time on host vectors.
class random_program {
public:
  random_program(std::vector<stream> streams, std::uint64_t seed)
      : streams_(std::move(streams)), random_(seed), slots_(8) {}

  void run(int steps) {
    for (int count = 0; count < steps; ++count)
      step(streams_[below(streams_.size())], slots_[below(slots_.size())]);
    for (auto& [seen, expected] : downloads_)
      ASSERT_TRUE(seen.get() == expected);
  }

private:
  struct slot {
    buffer real;
    bytes model;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }

  void step(const stream& on, slot& target) {
    const auto value = static_cast<std::uint8_t>(random_());
    if (!target.real)
      return allocate(on, target, value);

    const std::size_t offset = below(target.model.size());
    const std::size_t count = std::min(target.model.size() - offset, below(4 * kib));
    const auto first = target.model.begin() + static_cast<std::ptrdiff_t>(offset);
    slot& source = slots_[below(slots_.size())];
    switch (below(7)) {
    case 0:
      on.fill(write(target.real, {offset, count}), value);
      std::fill_n(first, count, value);
      break;
    case 1: {
      const bytes data(count, value);
      on.upload(write(target.real, {offset, count}), data);
      std::ranges::copy(data, first);
      break;
    }
    case 2:
      if (&source != &target && source.real && source.model.size() >= count) {
        on.copy(write(target.real, {offset, count}), read(source.real, {0, count}));
        std::copy_n(source.model.begin(), count, first);
      }
      break;
    case 3:
      downloads_.emplace_back(on.download(read<std::uint8_t>(target.real, {offset, count})),
                              bytes(first, first + static_cast<std::ptrdiff_t>(count)));
      break;
    case 4:
      on.submit(through_a_temporary, write(target.real, {offset, count}));
      break;
    default:
      target.real = {};
      if (below(20) == 0)
        on.device().trim();
    }
  }

  void allocate(const stream& on, slot& target, std::uint8_t value) {
    const std::size_t size = 1 + below(below(10) == 0 ? 3 * mib : 16 * kib);
    target.real = below(5) == 0 ? on.device().allocate_pinned(size) : on.allocate(size);
    target.model.assign(size, value);
    streams_[below(streams_.size())].fill(target.real, value);
  }

  static void through_a_temporary(task& t, view<std::byte> data) {
    if (void* scratch = t.temporary(data.size())) {
      launch_copy(t, scratch, data.data(), data.size());
      launch_fill(t, data.data(), 0, data.size());
      launch_copy(t, data.data(), scratch, data.size());
    }
  }

  std::vector<stream> streams_;
  std::mt19937_64 random_;
  std::vector<slot> slots_;
  std::vector<std::pair<future<bytes>, bytes>> downloads_;
};

TEST_P(conformance, random_programs_give_the_results_of_running_in_order) {
  std::mt19937_64 seeds = seeded_random();
  const std::vector streams{s1, s2, dev.make_stream()};
  {
    const std::jthread other{[&, seed = seeds()] { random_program{streams, seed}.run(1500); }};
    random_program{streams, seeds()}.run(1500);
  }
  settle();
  dev.trim().get();
  EXPECT_EQ(dev.stats().reserved_bytes, 0U);
  EXPECT_EQ(dev.stats().pinned.live_bytes, 0U);
}

} // namespace
} // namespace troupe::testing
