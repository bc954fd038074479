#include "benchmarks/compare/cases/churn.hpp"
#include "benchmarks/compare/cases/troupe.hpp"

namespace contest {
namespace {

using namespace std::chrono_literals;
using troupe::buffer;
using troupe::task;

/// Two streams, and two buffers for their tasks to access.
struct two_lanes : by_buffer {
  troupe::mark submit(const stream& on) {
    return on.submit([](task&) {}, troupe::read(input), troupe::write(output));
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

figures submit(const settings& given) {
  two_lanes lanes;
  const auto sync = [&] { lanes.first.sync().get(); };
  const auto submit_batch = [&] { lanes.submit_batch(); };
  return timed(given.name, cost_of_part(given.length, submit_batch, sync) / batch);
}

/// Sustained on one stream.
figures commands(const settings& given) {
  two_lanes lanes;
  const auto pass = [&] {
    for (int batches = 0; batches < 16; ++batches)
      lanes.submit_batch();
    lanes.first.sync().get();
  };
  const cost each = cost_of(given.length, pass) / (16 * batch);
  return timed(given.name, each) + figures{{given.name + "_per_s", 1e9 / each.wall_ns}};
}

/// From submitting a task to an idle stream, to waking with the news that it has finished.
figures completion(const settings& given) {
  two_lanes lanes;
  const auto pass = [&] { lanes.submit(lanes.first).sync().get(); };
  return timed_in_us(given.name, cost_of(given.length, pass));
}

/// For one link of a chain of tasks, each of which waits for one on the other stream.
figures cross_stream_wait(const settings& given) {
  two_lanes lanes;
  const auto pass = [&] {
    for (std::size_t index = 0; index < batch; ++index)
      lanes.submit(index % 2 == 0 ? lanes.first : lanes.second);
    lanes.second.sync().get();
  };
  return timed_in_us(given.name, cost_of(given.length, pass) / batch);
}

figures run_here(const settings& given) {
  two_lanes lanes;
  const auto pass = [&] {
    for (std::size_t index = 0; index < batch; ++index)
      lanes.first.run([](task&) {}, troupe::read(lanes.input), troupe::write(lanes.output));
  };
  const auto sync = [&] { lanes.first.sync().get(); };
  return timed(given.name, cost_of_part(given.length, pass, sync) / batch);
}

/// Unlike `troupe_record_stream`, this also orders the second stream after the first.
figures cross_stream_read(const settings& given) {
  const by_buffer from;
  const troupe::stream own = from.gpu.adopt_stream(make_native_stream());
  const troupe::stream other = from.gpu.adopt_stream(make_native_stream());
  const auto pass = [&] {
    const buffer written = own.allocate(4096);
    other.record(troupe::read(written));
  };
  return timed(given.name, cost_of(given.length, pass));
}

/// For each of 300 tasks that `submit_one` submits, and the memory for all.
figures step_of(const std::string& name, const settings& given, const by_buffer& from,
                const work& submit_one) {
  constexpr std::size_t tasks = 300;
  const cost all = cost_of(given.length, [&] {
    for (std::size_t index = 0; index < tasks; ++index)
      submit_one();
    from.gpu.sync().get();
  });
  return timed(name, all / tasks) + figures{{name + "_mib", in_mib(from.held().peak_bytes)}};
}

/// Each task has a kernel of 50 microseconds, and 4 MiB of temporary memory or none.
figures temporary(const settings& given) {
  const auto step = [&](const std::string& name, std::size_t bytes) {
    const by_buffer from;
    const troupe::stream on = from.make_stream();
    return step_of(name, given, from, [&] {
      on.submit([bytes](task& running) {
        if (bytes != 0)
          (void)running.temporary(bytes);
        launch_kernel(running.native_stream(), 50us);
      });
    });
  };
  return step(given.name, 4 * mib) + step(given.name + "_control", 0);
}

/// A step of decoding: each task has three accesses and a new output, with a budget or without.
figures budget(const settings& given) {
  const auto step = [&](const std::string& name, bool charged) {
    const by_buffer from;
    const troupe::stream on = from.make_stream();
    const troupe::budget tenant = charged ? from.gpu.make_budget("tenant", gib) : troupe::budget{};
    const auto allocate = [&](std::size_t bytes) {
      return charged ? on.allocate(bytes, tenant) : on.allocate(bytes);
    };
    const buffer weights = allocate(16 * mib);
    buffer input = allocate(mib / 16);
    return step_of(name, given, from, [&] {
      buffer output = allocate(input.size());
      on.submit([](task& running) { launch_kernel(running.native_stream(), 5us); },
                troupe::read(weights), troupe::read(input), troupe::overwrite(output));
      input = std::move(output);
    });
  };
  return step(given.name, true) + step(given.name + "_control", false);
}

/// Churn inside one task, with buffers and with the task's allocator.
figures task_buffers(const settings& given) {
  constexpr std::size_t pairs = 16'000;
  const auto churn = [&](const std::string& name, auto play) {
    by_buffer from;
    const troupe::stream on = from.make_stream();
    const cost all = cost_of_part(
        given.length, [&] { on.submit([&](task& t) { play(from, on, t); }).sync().get(); },
        [&] { from.gpu.drain().get(); });
    return timed(name, all / pairs) + figures{{name + "_mib", in_mib(from.held().peak_bytes)}};
  };
  const std::vector<step> steps = churn_steps(1);
  const auto with_buffers = [&](by_buffer& from, const troupe::stream& on, task&) {
    churner{from, on, steps}.play(pairs);
  };
  const auto with_pointers = [&](by_buffer&, const troupe::stream&, task& running) {
    by_pointer from;
    churner{from, running.allocator(), steps}.play(pairs);
  };
  return churn(given.name, with_buffers) + churn(given.name + "_control", with_pointers);
}

} // namespace

cases command_cases() {
  return {{"submit", {submit}},
          {"commands", {commands}},
          {"completion", {completion}},
          {"cross_stream_wait", {cross_stream_wait}},
          {"run", {run_here}},
          {"cross_stream_read", {cross_stream_read}},
          {"temporary", {temporary}},
          {"budget", {budget}},
          {"task_buffers", {task_buffers, rounds::few}}};
}

} // namespace contest
