// troupe's CUDA back end, through the public API.

#include "troupe/troupe.hpp"

#include "benchmarks/compare/cases.hpp"
#include "troupe/troupe.h"

#include <stdexcept>
#include <thread>

namespace contest {
namespace {

template <bool Shortcut = true>
struct by_buffer {
  using stream = troupe::stream;
  using block = troupe::buffer;

  stream make_stream() const { return gpu.make_stream(); }

  block allocate(const stream& on, std::size_t bytes) const try {
    return on.allocate(bytes);
  } catch (const troupe::error& why) {
    if (why.code() == troupe::errc::out_of_memory)
      throw does_not_fit{};
    throw;
  }

  void free(const stream&, block& doomed) const { doomed = {}; }

  troupe::runtime runtime{{.shortcut = Shortcut}};
  troupe::device gpu = runtime.device("cuda:0");
};

/// Through the C interface, on streams that the host launches on itself, as under PyTorch.
struct on_hosts_streams {
  using stream = void*;
  using block = void*;

  static void check(troupe_status status) {
    if (status != TROUPE_OK)
      throw std::runtime_error{troupe_last_error()};
  }

  on_hosts_streams() { check(troupe_open_device("cuda:0", &gpu)); }

  static stream make_stream() { return make_native_stream(); }

  block allocate(stream on, std::size_t bytes) const {
    block made = nullptr;
    check(troupe_allocate(gpu, bytes, on, &made));
    return made;
  }

  void use_on(stream other, block used) const { check(troupe_record_stream(gpu, used, other)); }
  void free(stream, block& doomed) const { check(troupe_free(gpu, std::exchange(doomed, {}))); }

  void finish() const {
    for (troupe_stats now{};
         check(troupe_get_stats(gpu, &now, sizeof now)), now.pending_blocks != 0;)
      std::this_thread::yield();
  }

  troupe_device* gpu = nullptr;
};

struct by_pointer {
  using stream = troupe::allocator;
  using block = void*;

  stream make_stream() const { return runtime.device("cuda:0").make_stream().allocator(); }
  block allocate(const stream& on, std::size_t bytes) const { return on.allocate(bytes); }
  void free(const stream& on, block& doomed) const { on.deallocate(std::exchange(doomed, {})); }

  troupe::runtime runtime;
};

/// Two streams, and two buffers for their tasks to access.
struct two_lanes : by_buffer<> {
  troupe::mark submit(const stream& on) {
    return on.submit([](troupe::task&) {}, troupe::read(input), troupe::write(output));
  }

  void submit_batch() {
    for (std::size_t index = 0; index < batch; ++index)
      submit(first);
  }

  stream first = make_stream();
  stream second = make_stream();
  block input = first.allocate(1);
  block output = first.allocate(1);
};

double submit_ns(const settings& given) {
  two_lanes lanes;
  return ns_per_part(
             given.length, [&] { lanes.submit_batch(); }, [&] { lanes.first.sync().get(); }) /
         batch;
}

double commands_per_s(const settings& given) {
  two_lanes lanes;
  const auto pass = [&] {
    for (int batches = 0; batches < 16; ++batches)
      lanes.submit_batch();
    lanes.first.sync().get();
  };
  return 16e9 * batch / ns_per_pass(given.length, pass);
}

/// From submitting a task to an idle stream, to waking with the news that it has finished.
double completion_us(const settings& given) {
  two_lanes lanes;
  return ns_per_pass(given.length, [&] { lanes.submit(lanes.first).sync().get(); }) / 1000;
}

/// For one link of a chain of tasks, each of which waits for one on the other stream.
double cross_stream_wait_us(const settings& given) {
  two_lanes lanes;
  const auto pass = [&] {
    for (std::size_t index = 0; index < batch; ++index)
      lanes.submit(index % 2 == 0 ? lanes.first : lanes.second);
    lanes.second.sync().get();
  };
  return ns_per_pass(given.length, pass) / batch / 1000;
}

/// Unlike `troupe_record_stream`, this also orders the second stream after the first, which takes
/// its actor.
double cross_stream_read_ns(const settings& given) {
  const by_buffer<> from;
  const troupe::stream own_stream = from.gpu.adopt_stream(make_native_stream());
  const troupe::stream other = from.gpu.adopt_stream(make_native_stream());
  return ns_per_pass(given.length, [&] {
    const troupe::buffer written = own_stream.allocate(4096);
    other.record(troupe::read(written));
  });
}

/// Too slow to warm up with a whole pass of churn.
double no_shortcut_pair_ns(const settings& given) {
  by_buffer<false> from;
  const troupe::stream on = from.make_stream();
  return ns_per_pass(given.length, [&] { (void)on.allocate(4096); });
}

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  cases all = allocator_cases<by_buffer<>>();
  all.insert({single("cross_stream_ns", cross_stream_ns<on_hosts_streams>),
              single("cross_stream_read_ns", cross_stream_read_ns),
              single("pointer_pair_ns", pair_ns<by_pointer>),
              single("no_shortcut_pair_ns", no_shortcut_pair_ns), single("submit_ns", submit_ns),
              single("commands_per_s", commands_per_s), single("completion_us", completion_us),
              single("cross_stream_wait_us", cross_stream_wait_us)});
  return run(count, words, all);
}
