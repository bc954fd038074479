#include "runtime/reports/reports.hpp"

#include "devices/cpu/cpu.hpp"
#include "runtime/reports/formats.hpp"

#include <cassert>
#include <filesystem>

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t least_recording = 4096;

/// Several runtimes and processes may be given the same folder, and none may overwrite another.
std::string make_run_folder(const std::string& parent) try {
  fs::create_directories(parent);
  for (std::size_t number = 1;; ++number) {
    const fs::path run = fs::absolute(parent) / fmt::format("run-{}", number);
    if (!fs::exists(fs::symlink_status(run)) && fs::create_directory(run))
      return run;
  }
} catch (const fs::filesystem_error& why) {
  throw error{errc::invalid_argument,
              fmt::format("cannot keep a recording in \"{}\": {}", parent, why.code().message())};
}

/// "cuda0", since not every file system takes a colon.
std::string file_name_of(const device_state& device) {
  std::string name = to_string(device.where);
  std::erase(name, ':');
  return name;
}

template <class Fn>
void save(const std::string& path, Fn write) {
  output_file file{path};
  write(file);
  file.commit();
}

} // namespace

void start_recording(runtime_state& runtime) {
  const config& settings = runtime.settings;
  if (settings.recording.empty())
    return;
  const std::size_t bytes = settings.max_recording.bytes_of(host_memory_bytes());
  if (bytes < least_recording)
    throw error{errc::invalid_argument,
                fmt::format("max_recording must be at least {}, and is {}",
                            format_bytes(least_recording), format_bytes(bytes))};
  runtime.recorder = std::make_unique<recorder>(make_run_folder(settings.recording), bytes);
}

void save_recording(runtime_state& runtime) {
  assert(runtime.recorder);
  const recorder& recording = *runtime.recorder;

  const std::size_t position = recording.position();
  runtime.devices.for_each([&](device_state& device) {
    if (!device.is_open.is_set())
      return;
    const std::string stem = recording.folder + '/' + file_name_of(device);
    save_snapshot(device, stem + ".pickle");
    save(stem + ".csv", [&](output_file& to) { write_rmm_log(to, device, recording, position); });
  });
  save(recording.folder + "/timeline.json",
       [&](output_file& to) { write_chrome_trace(to, recording, position); });

  if (!recording.is_whole(position))
    runtime.log.write(log_level::warning,
                      fmt::format("the recording in {} has only the start of the run, which "
                                  "filled its max_recording",
                                  recording.folder));
}

void save_snapshot(device_state& device, const std::string& path) {
  const snapshot heaps = ask_and_wait<take_snapshot>(device.actor);
  save(path, [&](output_file& to) { write_torch_snapshot(to, device, heaps); });
}

} // namespace troupe::detail
