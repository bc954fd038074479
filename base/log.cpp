#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <utility>

namespace troupe::detail {
namespace {

/// In the order of `log_level`.
constexpr std::array spdlog_levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                   spdlog::level::err, spdlog::level::off};

spdlog::level::level_enum to_spdlog(log_level level) {
  return spdlog_levels[static_cast<std::size_t>(level)];
}

thread_local bool inside_sink = false;

class host_sink final : public spdlog::sinks::sink {
public:
  explicit host_sink(decltype(config::log_sink) target) : target_(std::move(target)) {}

  void log(const spdlog::details::log_msg& timeline) override {
    const auto level = std::ranges::find(spdlog_levels, timeline.level) - spdlog_levels.begin();
    const bool nested = std::exchange(inside_sink, true);
    try {
      target_(static_cast<log_level>(level), {timeline.payload.data(), timeline.payload.size()});
      inside_sink = nested;
    } catch (...) {
      inside_sink = nested;
      // spdlog reports a standard exception on standard error, and lets any other escape.
      throw std::runtime_error{"the log sink threw: " + describe(std::current_exception())};
    }
  }

  void flush() override {}
  void set_pattern(const std::string&) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter>) override {}

private:
  decltype(config::log_sink) target_;
};

spdlog::sink_ptr make_sink(const config& settings) {
  if (settings.log_sink)
    return std::make_shared<host_sink>(settings.log_sink);
  return std::make_shared<spdlog::sinks::stderr_sink_mt>();
}

} // namespace

std::string describe(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

logger::logger(const config& settings)
    : log_(std::make_unique<spdlog::logger>("troupe", make_sink(settings))) {
  log_->set_level(to_spdlog(settings.log_level));
}

logger::~logger() = default;

bool logger::in_hosts_sink() noexcept {
  return inside_sink;
}

void logger::write(log_level level, std::string_view message) const noexcept {
  log_->log(to_spdlog(level), spdlog::string_view_t{message.data(), message.size()});
}

} // namespace troupe::detail
