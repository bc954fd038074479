#include "benchmarks/compare/harness.hpp"

#include <array>
#include <cstdio>
#include <filesystem>
#include <thread>

namespace contest {

logs settings::traces() const {
  require(!paths.empty(), "this case needs a log");
  logs all;
  replay::progress silent;
  for (const std::string& path : paths) {
    replay::trace& log = all[std::filesystem::path{path}.stem()] = replay::load_trace(path, silent);
    if (log.peak_live_bytes == 0)
      throw std::invalid_argument{path + " allocates nothing"};
  }
  return all;
}

int run(int count, char** words, const cases& known) try {
  if (count == 1) {
    constexpr std::array names{"all", "few", "one"};
    for (const auto& [name, each] : known)
      std::printf("%s %s\n", name.c_str(), names.at(static_cast<std::size_t>(each.played_in)));
    return 0;
  }
  require(count >= 3 && known.contains(words[1]),
          "usage: CASE MILLISECONDS [TRACE...], or no arguments to list the cases");

  // glibc leaves the atomics out of its locks until a process has had a second thread.
  std::thread{[] {}}.join();

  const settings given{
      words[1], std::chrono::milliseconds{std::stoi(words[2])}, {words + 3, words + count}};
  const auto play = [&] { return known.at(given.name).play(given); };
  for (const auto& [name, figure] : if_it_fits(given, play))
    std::printf("%s %.9g\n", name.c_str(), figure);
  return 0;
} catch (const sits_out&) {
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s: %s\n", words[0], failure.what());
  return 1;
}

figures if_it_fits(const settings& given, const std::function<figures()>& play) try {
  return play();
} catch (const does_not_fit&) {
  return {{given.name + "_does_not_fit", 1}};
}

void require(bool condition, const char* otherwise) {
  if (!condition)
    throw std::runtime_error{otherwise};
}

} // namespace contest
