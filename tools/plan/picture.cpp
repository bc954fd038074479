#include "tools/plan/picture.hpp"

#include "tools/output/svg.hpp"
#include "troupe/memory_size.hpp"

#include <algorithm>
#include <array>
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
      area_.start = std::ranges::min(table.items, {}, &troupe::packing_item::lower).lower;
      const auto end = std::ranges::max(table.items, {}, &troupe::packing_item::upper).upper;
      area_.duration = std::max<std::uint64_t>(
          static_cast<std::uint64_t>(end) - static_cast<std::uint64_t>(area_.start), 1);
    }
  }

  /// Adds a plot beneath the others.
  void draw(const panel& plot) {
    area_.top = height_ + above_plot;
    area_.height = plot.height;
    area_.bytes = plot.bytes;
    height_ = area_.bottom() + below_plot;

    picture_.add(R"(<text x="{}" y="{}" font-size="15">{}</text>)", plot_left, area_.top - 14,
                 plot.caption);
    picture_.add_axes(area_, "time", plot.left_out ? "bytes" : "offset");
    for (std::size_t index = 0; index < plot.placed.size(); ++index)
      if (plot.placed[index])
        draw_buffer(index, *plot.placed[index], plot.left_out);
  }

  [[nodiscard]] std::string finish() const { return picture_.finish(picture_width, height_, 11); }

private:
  void draw_buffer(std::size_t index, std::size_t offset, bool left_out) {
    const troupe::packing_item& item = table_.items[index];
    const std::string id = tools::escaped(table_.ids[index]);
    const double x = area_.x_of(item.lower);
    const double y = area_.y_of(offset + item.bytes);
    const double width = area_.x_of(item.upper) - x;
    const double height = area_.y_of(offset) - y;
    picture_.add(
        R"(<rect x="{:.3f}" y="{:.3f}" width="{:.3f}" height="{:.3f}" fill="{}" stroke="#333")"
        R"( stroke-width="0.3"><title>{}: {} bytes from {} until {}, {}</title></rect>)",
        x, y, width, height, (left_out ? warm : cool)[index % cool.size()], id, item.bytes,
        item.lower, item.upper, left_out ? "left out" : fmt::format("at offset {}", offset));
    if (height >= 12 && width >= letter_width * static_cast<double>(table_.ids[index].size() + 1))
      picture_.add(R"(<text x="{:.2f}" y="{:.2f}" dy="4" text-anchor="middle">{}</text>)",
                   x + width / 2, y + height / 2, id);
  }

  const buffers& table_;
  tools::svg picture_;
  tools::plot_area area_{.left = plot_left, .width = plot_width}; ///< Of the latest plot.
  double height_ = 0;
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
