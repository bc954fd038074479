#include "examples/plan/picture.hpp"

#include "troupe/memory_size.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <limits>

namespace plan {
namespace {

constexpr double picture_width = 1200;
constexpr double plot_left = 100;
constexpr double plot_width = 1050;
constexpr double plan_height = 560;
constexpr double rest_height = 160;
constexpr double above_plot = 44;
constexpr double below_plot = 44;
constexpr double letter_width = 7;

using palette = std::array<std::string_view, 5>;
constexpr palette cool{"#9ecae1", "#a1d99b", "#bcbddc", "#8dd3c7", "#c6dbef"};
constexpr palette warm{"#fcae91", "#fdd0a2", "#fc9272", "#fdae6b", "#fcc5c0"};

/// The bytes of the character that starts `text`, or 0 if it is not UTF-8 that XML allows.
std::size_t character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0)
    return lead >= ' ' ? 1 : 0;
  if (bytes == 1 || bytes > 4 || bytes > text.size())
    return 0;
  unsigned code = lead & 0x7fU >> bytes;
  for (const char c : text.substr(1, bytes - 1)) {
    if ((c & 0xc0) != 0x80)
      return 0;
    code = code << 6 | (c & 0x3f);
  }
  const unsigned least = std::array{0x80U, 0x800U, 0x10000U}[bytes - 2];
  const bool reserved = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code >= least && code <= 0x10ffff && !reserved ? bytes : 0;
}

std::string escaped(std::string_view text) {
  std::string xml;
  while (!text.empty()) {
    const std::size_t bytes = character_bytes(text);
    if (bytes == 0)
      xml += "\ufffd";
    else if (text[0] == '<' || text[0] == '>' || text[0] == '&')
      xml += fmt::format("&#{};", int{text[0]});
    else
      xml += text.substr(0, bytes);
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return xml;
}

/// One plot of buffers.
struct panel {
  std::string caption;
  const offsets& placed;
  std::size_t bytes; ///< At its upper edge.
  double height;
  bool left_out = false;
};

class painter {
public:
  explicit painter(const buffers& table) : table_(table) {
    if (!table.items.empty()) {
      start_ = std::ranges::min(table.items, {}, &troupe::packing_item::lower).lower;
      const auto end = std::ranges::max(table.items, {}, &troupe::packing_item::upper).upper;
      duration_ = std::max<std::uint64_t>(since_start(end), 1);
    }
  }

  /// Adds a plot beneath the others.
  void draw(const panel& plot) {
    const double top = height_ + above_plot;
    bottom_ = top + plot.height;
    height_ = bottom_ + below_plot;
    scale_ = plot.height / static_cast<double>(std::max<std::size_t>(plot.bytes, 1));

    add(R"(<text x="{}" y="{}" font-size="15">{}</text>)", plot_left, top - 14, plot.caption);
    add(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="#f4f4f4" stroke="#444"/>)", plot_left,
        top, plot_width, plot.height);
    draw_time_axis();
    draw_byte_axis(plot);
    for (std::size_t index = 0; index < plot.placed.size(); ++index)
      if (plot.placed[index])
        draw_buffer(index, *plot.placed[index], plot.left_out);
  }

  [[nodiscard]] std::string finish() const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
        R"( font-family="sans-serif" font-size="11">
<rect width="{0}" height="{1}" fill="white"/>
{2}</svg>
)",
        picture_width, height_, body_);
  }

private:
  template <class... Args>
  void add(fmt::format_string<Args...> element, Args&&... arguments) {
    fmt::format_to(std::back_inserter(body_), element, std::forward<Args>(arguments)...);
    body_ += '\n';
  }

  // Unsigned, because two times may be further apart than a time can say.
  [[nodiscard]] std::uint64_t since_start(std::int64_t time) const {
    return static_cast<std::uint64_t>(time) - static_cast<std::uint64_t>(start_);
  }

  [[nodiscard]] double x_of(std::int64_t time) const {
    return plot_left +
           plot_width * static_cast<double>(since_start(time)) / static_cast<double>(duration_);
  }

  [[nodiscard]] double y_of(std::size_t offset) const {
    return bottom_ - scale_ * static_cast<double>(offset);
  }

  void draw_time_axis() {
    std::uint64_t step = 1; // 1, 2, 5, 10, 20 and so on.
    for (int turn = 0; duration_ / step > 8; ++turn)
      step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
    for (std::uint64_t tick = 0; tick <= duration_ / step; ++tick) {
      const auto time = static_cast<std::int64_t>(static_cast<std::uint64_t>(start_) + tick * step);
      add(R"(<path d="M{0:.2f} {1}v5" stroke="#444"/>)"
          R"(<text x="{0:.2f}" y="{1}" dy="18" text-anchor="middle">{2}</text>)",
          x_of(time), bottom_, time);
    }
    add(R"(<text x="{}" y="{}" text-anchor="middle">time</text>)", plot_left + plot_width / 2,
        bottom_ + 36);
  }

  void draw_byte_axis(const panel& plot) {
    const std::size_t step = std::bit_ceil(plot.bytes / (plot.left_out ? 4 : 10));
    for (std::size_t tick = 0; tick <= plot.bytes / step; ++tick)
      add(R"(<path d="M{0} {1:.2f}h-5" stroke="#444"/>)"
          R"(<text x="{0}" y="{1:.2f}" dx="-8" dy="4" text-anchor="end">{2}</text>)",
          plot_left, y_of(tick * step), troupe::format_bytes(tick * step));
    add(R"svg(<text transform="translate(16 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
        bottom_ - plot.height / 2, plot.left_out ? "bytes" : "offset");
  }

  void draw_buffer(std::size_t index, std::size_t offset, bool left_out) {
    const troupe::packing_item& item = table_.items[index];
    const std::string id = escaped(table_.ids[index]);
    const double x = x_of(item.lower);
    const double y = y_of(offset + item.bytes);
    const double width = x_of(item.upper) - x;
    const double height = y_of(offset) - y;
    add(R"(<rect x="{:.3f}" y="{:.3f}" width="{:.3f}" height="{:.3f}" fill="{}" stroke="#333")"
        R"( stroke-width="0.3"><title>{}: {} bytes from {} until {}, {}</title></rect>)",
        x, y, width, height, (left_out ? warm : cool)[index % cool.size()], id, item.bytes,
        item.lower, item.upper, left_out ? "left out" : fmt::format("at offset {}", offset));
    if (height >= 12 && width >= letter_width * static_cast<double>(table_.ids[index].size() + 1))
      add(R"(<text x="{:.2f}" y="{:.2f}" dy="4" text-anchor="middle">{}</text>)", x + width / 2,
          y + height / 2, id);
  }

  const buffers& table_;
  std::int64_t start_ = 0;
  std::uint64_t duration_ = 1;
  std::string body_;
  double height_ = 0;

  // Of the latest plot.
  double bottom_ = 0;
  double scale_ = 0;
};

/// Offsets that keep the buffers which were left out apart in the picture.
offsets pile_up_the_rest(std::vector<troupe::packing_item> items, const offsets& placed) {
  for (std::size_t index = 0; index < items.size(); ++index)
    if (placed[index])
      items[index].bytes = 0;
  offsets rest = troupe::pack(items, std::numeric_limits<std::size_t>::max());
  for (std::size_t index = 0; index < items.size(); ++index)
    if (placed[index])
      rest[index].reset();
  return rest;
}

} // namespace

std::string to_svg(const buffers& table, const offsets& placed, std::size_t capacity) {
  const tally sum{table.items, placed};
  painter picture{table};
  picture.draw({.caption = fmt::format("Placed in {}: {} of {} buffers, {} of the bytes",
                                       troupe::format_bytes(capacity), sum.placed_count, sum.count,
                                       share(sum.placed_bytes, sum.bytes)),
                .placed = placed,
                .bytes = capacity,
                .height = plan_height});
  if (sum.placed_count < sum.count) {
    const offsets rest = pile_up_the_rest(table.items, placed);
    picture.draw({.caption = fmt::format("Left out: {}, with {}", sum.count - sum.placed_count,
                                         troupe::format_bytes(sum.bytes - sum.placed_bytes)),
                  .placed = rest,
                  .bytes = tally{table.items, rest}.height,
                  .height = rest_height,
                  .left_out = true});
  }
  return picture.finish();
}

} // namespace plan
