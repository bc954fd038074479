#include "tools/output/svg.hpp"

#include "troupe/memory_size.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

namespace tools {

std::string escaped(std::string_view text) {
  // A file's name may be any bytes. The JSON writer replaces those that are not UTF-8.
  using nlohmann::json;
  const std::string valid =
      json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));

  std::string xml;
  for (const char c : valid) {
    if (c == '<' || c == '>' || c == '&')
      xml += fmt::format("&#{};", int{c});
    else if (static_cast<unsigned char>(c) < ' ')
      xml += "\ufffd";
    else
      xml += c;
    if (xml.ends_with("\ufffe") || xml.ends_with("\uffff")) // Unicode, but not allowed in XML.
      xml.replace(xml.size() - 3, 3, "\ufffd");
  }
  return xml;
}

double plot_area::x_of(std::int64_t time) const noexcept {
  // Unsigned, because two times may be further apart than a time can say.
  const std::uint64_t since = static_cast<std::uint64_t>(time) - static_cast<std::uint64_t>(start);
  return left + width * static_cast<double>(since) / static_cast<double>(duration);
}

double plot_area::y_of(std::size_t amount) const noexcept {
  return bottom() - height * static_cast<double>(amount) /
                        static_cast<double>(std::max<std::size_t>(bytes, 1));
}

void svg::add_axes(const plot_area& plot, std::string_view time_label,
                   std::string_view byte_label) {
  add(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="#fafafa" stroke="#444"/>)", plot.left,
      plot.top, plot.width, plot.height);
  add_time_axis(plot, time_label);
  add_byte_axis(plot, byte_label);
}

std::string svg::finish(double width, double height, int font_size) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
      R"( font-family="sans-serif" font-size="{2}" fill="#111">
<rect width="{0}" height="{1}" rx="6" fill="white"/>
{3}</svg>
)",
      width, height, font_size, body_);
}

void svg::add_time_axis(const plot_area& plot, std::string_view label) {
  std::uint64_t step = 1; // 1, 2, 5, 10, 20 and so on.
  for (int turn = 0; plot.duration / step > 8; ++turn)
    step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
  for (std::uint64_t tick = 0; tick <= plot.duration / step; ++tick) {
    const auto time =
        static_cast<std::int64_t>(static_cast<std::uint64_t>(plot.start) + tick * step);
    add(R"(<path d="M{0:.2f} {1}v5" stroke="#444"/>)"
        R"(<text x="{0:.2f}" y="{1}" dy="18" text-anchor="middle">{2}</text>)",
        plot.x_of(time), plot.bottom(), time);
  }
  add(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", plot.left + plot.width / 2,
      plot.bottom() + 36, label);
}

void svg::add_byte_axis(const plot_area& plot, std::string_view label) {
  constexpr double least_pitch = 36;
  const auto most_ticks =
      static_cast<std::size_t>(std::clamp(plot.height / least_pitch, 4.0, 10.0));
  const std::size_t step = std::bit_ceil(plot.bytes / most_ticks);
  for (std::size_t tick = 0; tick <= plot.bytes / step; ++tick)
    add(R"(<path d="M{0} {1:.2f}h-5" stroke="#444"/>)"
        R"(<text x="{0}" y="{1:.2f}" dx="-8" dy="4" text-anchor="end">{2}</text>)",
        plot.left, plot.y_of(tick * step), troupe::format_bytes(tick * step));
  add(R"svg(<text transform="translate(16 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
      plot.top + plot.height / 2, label);
}

} // namespace tools
