// troupe's CUDA back end, through the public API.

#include "benchmarks/compare/cases/troupe.hpp"

#include "benchmarks/compare/cases/common.hpp"
#include "troupe/troupe.h"

#include <thread>

namespace contest {
namespace {

/// Through the entry points for PyTorch, on streams that the host launches on itself. They use the
/// process's one runtime, so a case can have only one of these, on the whole device.
struct on_hosts_streams {
  using stream = void*;
  using block = void*;

  explicit on_hosts_streams(std::size_t /*device_bytes*/ = 0) {
    check(troupe_open_device("cuda:0", &gpu));
  }

  static void check(troupe_status status) {
    if (status != TROUPE_OK)
      throw std::runtime_error{troupe_last_error()};
  }

  static stream make_stream() { return make_native_stream(); }
  static block allocate(stream on, std::size_t bytes) {
    return troupe_torch_allocate(bytes, 0, on);
  }
  static void use_on(stream, stream other, block used) { troupe_torch_record_stream(used, other); }

  static void free(stream on, block& doomed) {
    troupe_torch_free(std::exchange(doomed, {}), 0, 0, on);
  }

  [[nodiscard]] troupe_stats stats() const {
    troupe_stats now{};
    check(troupe_get_stats(gpu, &now, sizeof now));
    return now;
  }

  [[nodiscard]] holdings held() const {
    return {stats().peak_reserved_bytes, stats().driver_calls};
  }

  void finish() const {
    for (const auto end = clock::now() + std::chrono::seconds{5}; stats().pending_blocks != 0;) {
      require(clock::now() < end, "blocks stay pending on idle streams");
      std::this_thread::yield();
    }
  }

  troupe_device* gpu = nullptr;
};

/// Buffers on a stream that the host launches on itself.
struct adopted_buffers : by_buffer {
  [[nodiscard]] stream make_stream() const { return gpu.adopt_stream(make_native_stream()); }
};

/// The same with the stream's allocator.
struct adopted_pointers : by_pointer {
  [[nodiscard]] stream make_stream() const { return owner.make_stream().allocator(); }

  adopted_buffers owner;
};

figures pointer_pair(const settings& given) {
  const by_buffer owner;
  by_pointer from;
  return timed(given.name, cost_of_a_pair(given, from, owner.make_stream().allocator()));
}

/// Too slow to warm up with churn.
figures no_shortcut_pair(const settings& given) {
  const by_buffer from{troupe::config{.shortcut = false}};
  const troupe::stream on = from.make_stream();
  return timed(given.name, cost_of(given.length, [&] { (void)on.allocate(4096); }));
}

figures adopted_threads(const settings& given) {
  return threads_for_streams(given, open_any<on_hosts_streams>);
}

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  cases all = common_cases<by_buffer, on_hosts_streams>();
  all.merge(command_cases());
  all.merge(pressure_cases());
  all.insert({{"cross_stream", {cross_stream<on_hosts_streams>, rounds::few}},
              {"paced_buffers", {paced_pair<adopted_buffers>}},
              {"paced_pointers", {paced_pair<adopted_pointers>}},
              {"pointer_pair", {pointer_pair}},
              {"no_shortcut_pair", {no_shortcut_pair}},
              {"adopted_threads", {adopted_threads, rounds::one}}});
  return run(count, words, all);
}
