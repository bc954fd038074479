#include "tools/replay/progress.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>

namespace replay {

progress::~progress() {
  if (shown_width_ > 0)
    *terminal_ << '\r' << std::string(shown_width_, ' ') << '\r' << std::flush;
}

void progress::redraw_if_due(std::string_view activity, std::size_t done, std::size_t total) {
  const auto now = clock::now();
  if (now < due_)
    return;
  due_ = now + interval_;

  const std::string text = total == 0 ? fmt::format("{}: {} events", activity, done)
                                      : fmt::format("{}: {} of {} events ({}%)", activity, done,
                                                    total, done * 100 / total);
  shown_width_ = std::max(shown_width_, text.size());
  *terminal_ << fmt::format("\r{:{}}", text, shown_width_) << std::flush;
}

} // namespace replay
