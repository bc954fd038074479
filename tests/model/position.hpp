#pragma once

#include <atomic>
#include <string>
#include <vector>

namespace troupe::model {

/// How far a program has got, for the report of a hang.
struct position {
  [[nodiscard]] std::string describe() const {
    std::string text = phase.load();
    for (std::size_t thread = 0; thread < steps.size(); ++thread)
      text += ", at step " + std::to_string(thread) + '.' + std::to_string(steps[thread]);
    return text;
  }

  std::vector<std::atomic<std::size_t>> steps;
  std::atomic<const char*> phase = "starting";
};

} // namespace troupe::model
