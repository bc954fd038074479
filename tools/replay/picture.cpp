#include "tools/replay/picture.hpp"

#include "tools/output/svg.hpp"
#include "troupe/memory_size.hpp"

#include <algorithm>
#include <array>

namespace replay {
namespace {

using tools::plot_area;
using tools::svg;
using troupe::format_bytes;

constexpr double picture_width = 950;
constexpr double picture_height = 430;
constexpr double legend_y = 54;
constexpr double legend_pitch = 205;
constexpr std::size_t longest_name = 48;
constexpr std::string_view limit_style = R"(stroke="#222" stroke-dasharray="6 4")";

struct series {
  std::string_view name;
  std::size_t levels::*bytes;
  std::string_view fill;
  std::string_view stroke;
};

// From back to front.
constexpr std::array all_series{series{"reserved", &levels::reserved, "#d9d9d9", "#636363"},
                                series{"live", &levels::live, "#6baed6", "#2171b5"},
                                series{"pending", &levels::pending, "#fdae6b", "#d94801"}};

std::string title_of(const report& result, std::string_view name) {
  std::string title = fmt::format("{}{} on {}", tools::escaped(name.substr(0, longest_name)),
                                  name.size() > longest_name ? "..." : "", result.device);
  if (result.error && result.error->line() != 0)
    title += fmt::format(": {} at line {}",
                         result.error->code() == tools::exit_code::out_of_memory ? "out of memory"
                                                                                 : "stopped",
                         result.error->line());
  return title;
}

void draw_series(svg& picture, const plot_area& plot, const history& past, const series& drawn) {
  std::string outline = fmt::format("M{} {}", plot.left, plot.bottom());
  std::size_t events = 0;
  for (auto step = past.steps().begin(); step != past.steps().end(); ++step) {
    events = std::min(events + past.events_per_step(), past.events());
    const std::size_t bytes = (*step).*drawn.bytes;
    if (step + 1 == past.steps().end() || step[1].*drawn.bytes != bytes)
      outline += fmt::format("V{:.1f}H{:.1f}", plot.y_of(bytes),
                             plot.x_of(static_cast<std::int64_t>(events)));
  }
  picture.add(R"(<path id="{}" d="{}V{}" fill="{}" stroke="{}" stroke-width="0.8"/>)", drawn.name,
              outline, plot.bottom(), drawn.fill, drawn.stroke);
}

void draw_label(svg& picture, double x, std::string_view name, std::size_t bytes) {
  picture.add(R"(<text x="{}" y="{}">{} {}</text>)", x + 24, legend_y, name, format_bytes(bytes));
}

} // namespace

std::string to_svg(const report& result, std::string_view name) {
  levels peak;
  for (const levels& step : result.past.steps())
    peak.raise_to(step);
  // A limit far above the curves would flatten them.
  const bool shows_limit = result.error || result.limit_bytes / 2 <= peak.reserved;
  const std::size_t highest = std::max(peak.reserved, shows_limit ? result.limit_bytes : 0);
  const plot_area plot{.left = 110,
                       .top = 70,
                       .width = history::most_steps,
                       .height = 310,
                       .duration = std::max<std::size_t>(result.past.events(), 1),
                       .bytes = highest + highest / 16};

  svg picture;
  const std::string title = title_of(result, name);
  picture.add("<title>{}</title>", title);
  picture.add(R"(<text x="{}" y="28" font-size="16">{}</text>)", plot.left, title);
  const std::size_t run = result.past.events_per_step();
  picture.add_axes(
      plot, run == 1 ? "events" : fmt::format("events (each step is the highest of {})", run),
      "memory");

  double x = plot.left;
  for (const series& each : all_series) {
    draw_series(picture, plot, result.past, each);
    picture.add(R"(<rect x="{}" y="{}" width="18" height="11" fill="{}" stroke="{}"/>)", x,
                legend_y - 10, each.fill, each.stroke);
    draw_label(picture, x, fmt::format("{}, peak", each.name), peak.*each.bytes);
    x += legend_pitch + (&each == all_series.data() ? 25 : 0); // Its name is the longest.
  }
  if (shows_limit) {
    picture.add(R"(<path id="limit" d="M{} {:.1f}h{}M{} {}h18" {}/>)", plot.left,
                plot.y_of(result.limit_bytes), plot.width, x, legend_y - 4, limit_style);
    draw_label(picture, x, "limit", result.limit_bytes);
  }
  return picture.finish(picture_width, picture_height, 13);
}

} // namespace replay
