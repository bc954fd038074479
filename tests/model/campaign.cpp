#include "tests/model/campaign.hpp"

#include "tests/model/backend.hpp"
#include "tests/model/supervisor.hpp"

#include <malloc.h>

#include <charconv>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

namespace troupe::model {
namespace {

constexpr int exit_usage = 2;

constexpr const char* options = R"(
  --seed N         The first seed. By default TROUPE_TEST_SEED, or a random one
  --count N        How many seeds to run
  --stride N       How far apart they are
  --seconds N      Go on for this long instead
  --devices A,B    The devices to choose from. By default the CPU and the simulated GPUs
  --skip N         In a sweep, begin after this many driver calls
  --sample N       Print resident memory and the number of threads every N seconds
)";

std::uint64_t number_from(const std::string& name, std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size())
    throw std::invalid_argument{name + " takes a whole number"};
  return number;
}

std::uint64_t process_status(const std::string& field) {
  std::ifstream status{"/proc/self/status"};
  std::uint64_t value = 0;
  for (std::string word; status >> word;)
    if (word == field && status >> value)
      return value;
  fail("/proc/self/status has no " + field);
}

} // namespace

campaign::campaign(int argc, char** argv, const char* summary, std::uint64_t default_count)
    : name_(argv[0]), devices_(default_devices()), first_seed_(std::random_device{}()),
      count_(default_count) {
  try {
    if (const char* given = std::getenv("TROUPE_TEST_SEED"))
      first_seed_ = number_from("TROUPE_TEST_SEED", given);
    for (int at = 1; at < argc; at += 2) {
      const std::string option = argv[at];
      if (option == "--help" || option == "-h") {
        std::cout << summary << '\n' << options << std::flush;
        std::_Exit(EXIT_SUCCESS);
      }
      set(option, at + 1 < argc ? argv[at + 1] : "");
    }
    if (count_ == 0 || devices_.empty())
      throw std::invalid_argument{"that leaves nothing to test"};
  } catch (const std::exception& why) {
    std::cerr << why.what() << "\n\n" << summary << '\n' << options;
    std::_Exit(exit_usage);
  }
  std::cout << "TROUPE_TEST_SEED=" << first_seed_ << std::endl;
}

void campaign::set(const std::string& option, const std::string& value) {
  if (option == "--seed") {
    first_seed_ = number_from(option, value);
  } else if (option == "--count") {
    count_ = number_from(option, value);
  } else if (option == "--stride") {
    stride_ = number_from(option, value);
  } else if (option == "--seconds") {
    duration_ = std::chrono::seconds{number_from(option, value)};
  } else if (option == "--skip") {
    skipped_calls_ = number_from(option, value);
  } else if (option == "--sample") {
    sample_every_ = std::chrono::seconds{number_from(option, value)};
  } else if (option == "--devices") {
    devices_.clear();
    std::istringstream names{value};
    for (std::string name; std::getline(names, name, ',');)
      backend_of(devices_.emplace_back(place::parse(name)));
  } else {
    throw std::invalid_argument{"there is no option " + option};
  }
}

bool campaign::next_round() {
  sample();
  const std::chrono::duration<double> elapsed = clock::now() - start_;
  if (duration_.count() != 0 ? elapsed < duration_ : rounds_ < count_) {
    ++rounds_;
    return true;
  }
  std::cout << "Seeds passed: " << rounds_ << ", in " << elapsed.count() << " s" << std::endl;
  return false;
}

void campaign::sample() {
  const clock::time_point now = clock::now();
  if (sample_every_.count() == 0 || now - last_sample_ < sample_every_)
    return;
  last_sample_ = now;
  malloc_trim(0); // What the allocator keeps for later is no leak.
  std::cout << "sample seconds " << (now - start_) / std::chrono::seconds{1} << " seeds " << rounds_
            << " rss_kib " << process_status("VmRSS:") << " threads " << process_status("Threads:")
            << std::endl;
}

std::string campaign::repeat_command() const {
  std::string command = name_ + " --seed " + std::to_string(seed()) + " --count 1 --devices ";
  for (const place& where : devices_)
    command += to_string(where) + (&where == &devices_.back() ? "" : ",");
  return command;
}

void expect_simulator_clean(const sim::holdings& excused) {
  std::string complaints;
  // The driver refuses to take back the range that an excused page is still mapped in.
  std::size_t stuck_ranges = std::min(excused.device_allocations, excused.address_ranges);
  for (const std::string& misuse : sim::take_violations()) {
    if (stuck_ranges != 0 && misuse.ends_with("still have pages mapped"))
      --stuck_ranges;
    else
      complaints += "\n  " + misuse;
  }
  const sim::holdings left = sim::held();
  const auto count = [&](const char* what, std::size_t sim::holdings::*kind) {
    if (left.*kind > excused.*kind)
      complaints += "\n  leaked " + std::string{what} + ": " + std::to_string(left.*kind);
  };
  count("segments or pages", &sim::holdings::device_allocations);
  count("pinned segments", &sim::holdings::pinned_allocations);
  count("address ranges", &sim::holdings::address_ranges);
  count("streams", &sim::holdings::streams);
  count("events", &sim::holdings::events);
  count("graphs", &sim::holdings::graphs);
  if (!complaints.empty())
    fail("the simulated device reports:" + complaints);
}

} // namespace troupe::model
