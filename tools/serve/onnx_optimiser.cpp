#include "tools/serve/onnx_optimiser.hpp"

#include "tools/serve/onnx_weights.hpp"

#include <onnxruntime_cxx_api.h>
#include <spdlog/fmt/fmt.h>

#include <malloc.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>

namespace serve {
namespace {

// The child's descriptors. It writes why it failed to its standard output.
constexpr int graph_descriptor = 3;
constexpr int weights_descriptor = 4;

pid_t spawn_optimiser(const std::filesystem::path& file, troupe::place target,
                      const optimised_model& into, const temporary_file& complaint) {
  std::array<std::string, 5> words{"troupe-serve", std::string{optimiser_flag}, file,
                                   to_string(target), std::to_string(getpid())};
  std::array<char*, words.size() + 1> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& each) { return each.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, complaint.descriptor(), STDOUT_FILENO);
  // The graph's file was opened first, so neither of these overwrites the other's source.
  posix_spawn_file_actions_adddup2(&files, into.graph.descriptor(), graph_descriptor);
  posix_spawn_file_actions_adddup2(&files, into.weights.descriptor(), weights_descriptor);
  posix_spawn_file_actions_addclosefrom_np(&files, weights_descriptor + 1);

  // A Ctrl-C, or a supervisor's SIGTERM to every process, is for the parent to act on.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  sigaddset(&blocked, SIGTERM);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t child = 0;
  const int failed =
      posix_spawn(&child, "/proc/self/exe", &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (failed != 0)
    throw std::system_error{failed, std::generic_category(), "cannot start the optimiser"};
  return child;
}

siginfo_t wait_for(pid_t child, int options) {
  siginfo_t ending{};
  while (waitid(P_PID, static_cast<id_t>(child), &ending, WEXITED | options) != 0)
    if (errno != EINTR)
      throw std::system_error{errno, std::generic_category(), "cannot wait for the optimiser"};
  return ending;
}

} // namespace

std::size_t stored_bytes(const std::filesystem::path& file) {
  return std::filesystem::file_size(file) + external_bytes(file);
}

optimised_model optimise(const std::filesystem::path& file, troupe::place target,
                         const std::stop_token& stop) {
  std::signal(SIGCHLD, SIG_DFL); // If it was ignored at the start, no child could be waited for.
  optimised_model result;
  const temporary_file complaint;
  const pid_t child = spawn_optimiser(file, target, result, complaint);
  {
    const std::stop_callback interrupt{stop, [child] { kill(child, SIGKILL); }};
    wait_for(child, WNOWAIT); // Its number stays its own for as long as it may be killed.
  }
  const siginfo_t ending = wait_for(child, 0);
  if (ending.si_code != CLD_EXITED)
    throw std::runtime_error{fmt::format("ONNX Runtime's optimiser ended on {}: {}", file.string(),
                                         strsignal(ending.si_status))};
  if (ending.si_status != EXIT_SUCCESS) {
    std::ostringstream message;
    message << std::ifstream{complaint.path()}.rdbuf();
    // The engine knows the files that it could not write only by their descriptors.
    if (message.view().empty() || message.view().find("/proc/self/fd/") != std::string_view::npos)
      throw std::runtime_error{"cannot write the optimised model; TMPDIR may have no room for it"};
    throw std::runtime_error{message.str()};
  }
  return result;
}

int run_optimiser(std::span<const char* const> arguments) try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (arguments.size() != 3 || std::to_string(getppid()) != arguments[2])
    throw std::invalid_argument{"only troupe-serve itself may give this option"};
#ifdef __GLIBC__
  // Left to itself, malloc raises this as copies of weights are freed, and then keeps later ones.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif

  const Ort::Env environment{ORT_LOGGING_LEVEL_FATAL};
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.DisableCpuMemArena();
  if (!troupe::place::parse(arguments[1]).on_host())
    options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC); // The rest is for one provider.
  options.SetOptimizedModelFilePath(fmt::format("/proc/self/fd/{}", graph_descriptor).c_str());
  options.AddConfigEntry("session.optimized_model_external_initializers_file_name",
                         std::to_string(weights_descriptor).c_str());
  options.AddConfigEntry("session.disable_prepacking", "1");
  const Ort::Session discarded{environment, arguments[0], options};
  return EXIT_SUCCESS;
} catch (const std::exception& why) {
  std::cout << why.what();
  return EXIT_FAILURE;
}

} // namespace serve
