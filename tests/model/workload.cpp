#include "tests/model/workload.hpp"

#include "tests/doubles/sim/control.hpp"
#include "tests/model/backend.hpp"
#include "tests/model/program.hpp"

#include <algorithm>

namespace troupe::model {
namespace {

constexpr std::size_t limit_bytes = 8 * mib;

config limited(config settings) {
  settings.limit = limit_bytes;
  settings.host_limit = 2 * mib;
  settings.log_level = log_level::off;
  return settings;
}

void copy_by_temporary(task& running, view<const std::byte> from, view<std::byte> to) {
  const backend& driver = backend_of(running.place());
  void* scratch = running.temporary(from.size());
  driver.copy(running.native_stream(), scratch, from.data(), from.size());
  driver.copy(running.native_stream(), to.data(), scratch, from.size());
}

} // namespace

workload::workload(place first, place second, config settings, supervisor& watch)
    : first_(first), second_(second), watch_(watch), rt_(limited(std::move(settings))) {}

void workload::run() {
  attempt("opening", [this] {
    open(gpu_, first_);
    io_ = gpu_.make_stream();
    compute_ = gpu_.make_stream({.priority = 1});
  });
  if (!compute_)
    return;
  attempt("waiting for memory", [this] { wait_for_memory(); });
  attempt("transfers", [this] { transfer(); });
  attempt("a budget", [this] { spend_a_budget(); });
  attempt("a reservation that grows", [this] { grow_a_reservation(); });
  if (backend_of(first_).has_graphs())
    attempt("a graph", [this] { replay_a_graph(); });
  attempt("an adopted stream", [this] { share_a_stream(); });
  attempt("a peer", [this] { copy_to_peer(); });
  if (gpu_.properties().virtual_memory) {
    attempt("regions", [this] { page_regions(); });
    attempt("a sparse buffer", [this] { commit_pages(); });
  }
  attempt("trimming", [this] {
    gpu_.sync().get();
    gpu_.drain().get();
    gpu_.trim().get();
  });
}

void workload::attempt(const char* name, const std::function<void()>& body) {
  part_ = name;
  watch_.note_progress();
  try {
    body();
  } catch (const std::runtime_error& why) {
    if (first_error_.empty())
      first_error_ = std::string{name} + ": " + why.what();
  }
}

void workload::open(device& opened, place where) {
  opened = rt_.device(where);
  keep(opened.lost());
  opened.lost().then([losses = losses_](future<error> cause) {
    if (cause.error() != nullptr)
      return;
    ++*losses;
    losses->notify_all();
  });
}

void workload::hold_all() {
  sim::pause();
  watch_.add_hold(sim::resume);
}

void workload::expect_contents(const stream& on, const buffer& source, std::uint8_t value) {
  const auto seen = on.download(read<std::uint8_t>(source, {0, small})).get();
  if (seen != std::vector(small, value))
    fail(std::string{part_.load()} + ": a download succeeded with the wrong bytes");
}

// The waiter needs memory that another stream's queued work holds.
void workload::wait_for_memory() {
  hold_all();
  buffer most = io_.allocate(limit_bytes - 2 * mib);
  io_.fill(most, 1);
  future<std::vector<buffer>> wanted = compute_.async_allocate({3 * mib, small});
  future<buffer> withdrawn = io_.async_allocate(4 * mib);
  withdrawn.cancel();
  keep(std::move(withdrawn));
  most = {};

  std::vector<buffer> granted = wanted.get();
  compute_.fill(granted[0], 2);
  expect_contents(io_, granted[0], 2);
}

void workload::transfer() {
  hold_all();
  buffer pinned = gpu_.allocate_pinned(small);
  buffer input = io_.allocate(small);
  buffer output = compute_.allocate(small);
  const std::vector<std::uint8_t> data(small, 3);
  io_.upload(input, data);
  keep(compute_.submit(copy_by_temporary, read(input), overwrite(output)).sync());
  input = {};
  io_.copy(pinned, output);
  pinned.idle().get();
  if (!std::equal(data.begin(), data.end(), static_cast<const std::uint8_t*>(pinned.data())))
    fail("a copy to pinned memory succeeded with the wrong bytes");
}

void workload::spend_a_budget() {
  const budget tenant = gpu_.make_budget("tenant", 3 * small);
  buffer input = io_.allocate(small, tenant);
  buffer output = io_.allocate(small, tenant);
  budget reserved = tenant.reserve(small).get();
  future<buffer> next = io_.async_allocate(2 * small, {.budget = &tenant});
  io_.fill(input, 4);
  compute_.submit({.budget = &reserved}, copy_by_temporary, read(input), overwrite(output));
  input = {};
  reserved = {};
  expect_contents(io_, output, 4);
  next.get();
}

// It begins in a guaranteed share, and gets its room from one that is preempted.
void workload::grow_a_reservation() {
  const budget tenant = gpu_.make_budget("guest", 4 * small, {.guaranteed = 2 * small});
  future<memory_pressure> pressure = gpu_.pressure();
  const budget older = tenant.reserve(small).get();
  budget younger = tenant.reserve(2 * small).get();
  const buffer first = io_.allocate(kib, older);
  future<void> growth = older.resize(3 * small);
  future<void> hopeless = younger.resize(4 * small);
  hopeless.wait();
  if (hopeless.error() == nullptr)
    fail("a reservation has grown past its budget");
  if (hopeless.error()->code() != errc::preempted)
    hopeless.get();
  younger = {};
  growth.get();
  pressure.get();

  buffer added = compute_.allocate(2 * small, older);
  compute_.fill(added, 10);
  expect_contents(io_, added, 10);
  older.resize(0).get();
  tenant.set_limit(small);
}

void workload::replay_a_graph() {
  buffer input = io_.allocate(small);
  buffer output = io_.allocate(small);
  const graph step =
      compute_.capture(gpu_.make_graph_pool(), copy_by_temporary, read(input), overwrite(output))
          .get();
  io_.fill(input, 5);
  compute_.launch(step);
  expect_contents(io_, output, 5);
}

void workload::share_a_stream() {
  const backend& driver = backend_of(first_);
  {
    const sim::spared_calls hosts_own;
    driver.choose(first_.index);
    native_ = driver.create_stream();
  }
  stream adopted = gpu_.adopt_stream(native_);
  keep(stream{adopted}.close());
  hold_all();
  buffer input = io_.allocate(small);
  buffer output = adopted.allocate(small);
  io_.fill(input, 6);
  adopted.record(read(input));
  {
    const sim::spared_calls hosts_own;
    driver.copy(native_, output.data(), input.data(), small);
  }
  input = {};
  expect_contents(io_, output, 6);
  adopted.close().get();
}

void workload::copy_to_peer() {
  open(peer_, second_);
  const stream far = peer_.default_stream();
  buffer here = io_.allocate(small);
  buffer there = far.allocate(small);
  io_.fill(here, 7);
  far.copy(there, here);
  here = {};
  expect_contents(far, there, 7);
}

void workload::expect_serving_or_lost() {
  part_ = "new work after the failure";
  for (const device& each : {gpu_, peer_}) {
    try {
      if (!each)
        continue;
      buffer fresh = each.allocate(small);
      each.default_stream().fill(fresh, 8);
      expect_contents(each.default_stream(), fresh, 8);
      if (each == gpu_)
        expect_paged_bytes();
    } catch (const error& why) {
      if (each.health() != device_health::lost)
        fail(std::string{"a device that is not lost refuses new work: "} + why.what());
    }
  }
}

void workload::shut_down() {
  buffer live;
  attempt("work to shut down with", [&] {
    hold_all();
    live = io_.allocate(small);
    io_.fill(live, 9);
    keep(compute_.download(live));
    keep(io_.async_allocate(limit_bytes));
    keep(compute_.close());
  });
  part_ = "shutting down";
  rt_.shutdown();
  if (!std::ranges::all_of(answered_, [](const auto& ready) { return ready(); }))
    fail("a future has no answer after the shutdown");

  if (native_ != nullptr) {
    const sim::spared_calls hosts_own;
    attempt("destroying the host's stream", [this] {
      backend_of(first_).choose(first_.index);
      backend_of(first_).destroy_stream(native_);
    });
  }
}

} // namespace troupe::model
