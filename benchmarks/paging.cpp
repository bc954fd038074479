// Paging's targets on one device, each as a count or as a ratio within this run. A missed target is
// a verdict, and only an error fails the program. It exits with 77 if the device is absent.
//
//   troupe-paging cpu|cuda:0 [--quick]

#include "benchmarks/paging.hpp"

#include "benchmarks/compare/cuda.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

namespace paging {
namespace {

int rows = 0;
int rows_met = 0;

/// The file has no name, so nothing is left however the program ends.
std::string make_weights(const settings& given) {
  std::string name = std::filesystem::temp_directory_path() / "troupe-paging-XXXXXX";
  const int file = mkstemp(name.data());
  if (file < 0 || unlink(name.c_str()) != 0)
    throw std::system_error{errno, std::generic_category(), name};
  const std::vector<char> layer(given.layer_bytes(), 1);
  for (std::size_t index = 0; index < settings::most_layers; ++index)
    if (write(file, layer.data(), layer.size()) != std::ssize(layer))
      throw std::runtime_error{"cannot write the weights to " + name};
  fsync(file); // Or the kernel would write it while something is being timed.
  return "/proc/self/fd/" + std::to_string(file);
}

void run(settings given) {
  const std::string name = troupe::runtime{}.device(given.device).properties().name;
  if (!given.on_cpu() && contest::is_modelled()) {
    // About what PCIe 5 gives. Unlike the prices, nobody has measured it for troupe.
    priced_link(50e9);
    std::printf("Modelled, on a stand-in with an H100's prices and a link of 50 GB/s");
  } else {
    std::printf("Measured on %s", given.on_cpu() ? "the CPU" : name.c_str());
  }
  std::printf(". A layer has %zu MiB, and files are in the page cache.\n",
              given.layer_bytes() / mib);
  given.weights = make_weights(given);
  for (const auto row :
       {count_syncs, count_bytes_written, count_switches, count_loads_in_a_loop, time_restores,
        time_overlap, time_what_fits, count_cache_memory, time_scaling})
    row(given);
  std::printf("%d of %d targets met\n", rows_met, rows);
}

} // namespace

scene::scene(const settings& given, std::size_t limit_bytes)
    : rt{{.device = given.device, .limit = limit_bytes}} {}

scene::~scene() {
  if (dev.stats().peak_reserved_bytes > dev.stats().limit_bytes) {
    std::fprintf(stderr, "troupe-paging: the limit was passed\n");
    std::_Exit(1);
  }
}

model::model(const settings& given, const scene& at, std::size_t count)
    : all(at.dev.make_region("model")) {
  while (layers.size() < count)
    layers.push_back(
        all.load(given.weights, {layers.size() * given.layer_bytes(), given.layer_bytes()}));
}

void model::change(const scene& at) {
  for (troupe::buffer& layer : layers)
    at.compute.fill(layer, 2);
  at.compute.sync().get();
}

void work::operator()(troupe::task& t, troupe::view<const std::uint64_t> weights) const {
  if (amount == 0)
    return;
  if (!t.place().on_host())
    return contest::launch_kernel(t.native_stream(), std::chrono::nanoseconds{amount});
  std::uint64_t sum = 0;
  for (std::size_t done = 0; done < amount; done += weights.size())
    for (const std::uint64_t word : weights.first(std::min(weights.size(), amount - done)))
      sum = sum * 31 + word;
  [[maybe_unused]] const volatile std::uint64_t kept = sum;
}

void queue_pass(const scene& at, const std::vector<troupe::buffer>& layers, work each) {
  for (const troupe::buffer& layer : layers)
    at.compute.submit(each, troupe::read<std::uint64_t>(layer));
}

void report(const std::string& name, double figure, target wanted, const std::string& detail) {
  const bool at_most = wanted.sense == target::at_most;
  const bool met = at_most ? figure <= wanted.bound : figure >= wanted.bound;
  ++rows;
  rows_met += met ? 1 : 0;
  std::printf("%-66s %7.3f  %-6s %s %-5g %s\n", name.c_str(), figure, met ? "met" : "MISSED",
              at_most ? "<=" : ">=", wanted.bound, detail.c_str());
  std::fflush(stdout);
}

} // namespace paging

int main(int argc, char** argv) try {
  const bool quick = argc == 3 && std::string_view{argv[2]} == "--quick";
  if (argc != (quick ? 3 : 2)) {
    std::fprintf(stderr, "usage: troupe-paging cpu|cuda:0 [--quick]\n");
    return 2;
  }
  paging::run({argv[1], quick});
} catch (const std::exception& why) {
  const auto* own = dynamic_cast<const troupe::error*>(&why);
  if (own != nullptr && own->code() == troupe::errc::no_such_device) {
    std::printf("Skipped: %s\n", why.what());
    return 77;
  }
  std::fprintf(stderr, "troupe-paging: %s\n", why.what());
  return 1;
}
