#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

namespace tools {

/// The user's text as the content of an element. What XML cannot hold becomes U+FFFD.
[[nodiscard]] std::string escaped(std::string_view text);

/// A rectangle of a picture, with whole numbers along it and bytes up it.
struct plot_area {
  double left = 0, top = 0, width = 0, height = 0;
  std::int64_t start = 0;     ///< At the left edge.
  std::uint64_t duration = 1; ///< From there to the right edge. Not zero.
  std::size_t bytes = 0;      ///< At the upper edge.

  [[nodiscard]] double bottom() const noexcept { return top + height; }
  [[nodiscard]] double x_of(std::int64_t time) const noexcept;
  [[nodiscard]] double y_of(std::size_t amount) const noexcept;
};

/// A picture with a background of its own, so that it reads the same on light and dark pages.
class svg {
public:
  /// Adds markup. The user's text among the arguments must be `escaped`.
  template <class... Args>
  void add(fmt::format_string<Args...> element, Args&&... arguments) {
    fmt::format_to(std::back_inserter(body_), element, std::forward<Args>(arguments)...);
    body_ += '\n';
  }

  /// Adds an empty plot. Its axes take 90 units to its left and 44 beneath it.
  void add_axes(const plot_area& plot, std::string_view time_label, std::string_view byte_label);

  [[nodiscard]] std::string finish(double width, double height, int font_size) const;

private:
  void add_time_axis(const plot_area& plot, std::string_view label);
  void add_byte_axis(const plot_area& plot, std::string_view label);

  std::string body_;
};

} // namespace tools
