#pragma once

#include <fmt/format.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The SVG writer behind the load report's plots and the benchmarks' chart.
namespace bulkhead::svg {

/// For an element's content or a quoted attribute, in XML or HTML.
inline std::string escaped(std::string_view text) {
  std::string markup;
  for (const char byte : text) {
    const bool is_special = std::string_view("&<>\"'").find(byte) != std::string_view::npos;
    markup += is_special ? fmt::format("&#{};", static_cast<int>(byte)) : std::string(1, byte);
  }
  return markup;
}

struct Point {
  double x;
  double y;
};

/// An empty point is a gap.
using Curve = std::vector<std::optional<Point>>;

enum class Anchor { start, middle, end };

/// Collects shapes, whose colours come from their CSS classes. It escapes all text.
class Picture {
 public:
  Picture(double width, double height, std::string_view description)
      : size_{width, height}, description_(escaped(description)) {}

  void text(std::string_view classes, Point at, std::string_view content,
            Anchor anchor = Anchor::start) {
    constexpr std::array anchors{"start", "middle", "end"};
    shapes_ +=
        fmt::format("<text class='{}' x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", classes,
                    at.x, at.y, anchors.at(static_cast<std::size_t>(anchor)), escaped(content));
  }

  void line(std::string_view classes, Point from, Point to) {
    shapes_ += fmt::format("<path class='{}' d='M{:.1f} {:.1f}L{:.1f} {:.1f}'/>\n", classes, from.x,
                           from.y, to.x, to.y);
  }

  void rectangle(std::string_view classes, Point corner, Point size) {
    shapes_ += fmt::format(
        "<rect class='{}' x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}' rx='2'/>\n", classes,
        corner.x, corner.y, size.x, size.y);
  }

  void curve(std::string_view classes, const Curve& points, std::string_view tooltip) {
    std::string path;
    bool continues = false;
    for (const std::optional<Point>& point : points) {
      if (point) {
        // "h0" draws a dot where a point has no neighbours.
        path += fmt::format("{}{:.1f} {:.1f}{}", continues ? "L" : "M", point->x, point->y,
                            continues ? "" : "h0");
      }
      continues = point.has_value();
    }
    shapes_ += fmt::format("<path class='{}' d='{}'><title>{}</title></path>\n", classes, path,
                           escaped(tooltip));
  }

  /// For an HTML page, which gives the style and the size.
  [[nodiscard]] std::string element() const { return markup("", ""); }

  /// For a file of its own.
  [[nodiscard]] std::string document(std::string_view css) const {
    return markup(
        fmt::format(" xmlns='http://www.w3.org/2000/svg' width='{}' height='{}'", size_.x, size_.y),
        fmt::format("<style>{}</style>\n", css));
  }

 private:
  [[nodiscard]] std::string markup(std::string_view attributes, std::string_view style) const {
    return fmt::format("<svg{} viewBox='0 0 {} {}' role='img' aria-label='{}'>\n{}{}</svg>\n",
                       attributes, size_.x, size_.y, description_, style, shapes_);
  }

  Point size_;
  std::string description_;
  std::string shapes_;
};

}  // namespace bulkhead::svg
