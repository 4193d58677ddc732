#include "harness/report.hpp"

#include <algorithm>
#include <ostream>

// Two bars for each row, on the row's own scale. The chart brings its own background, because an
// image cannot know the colour of the page that it is on.
namespace perf {
namespace {

constexpr int width = 860;
constexpr int margin = 20;
constexpr int header_height = 66;
constexpr int row_height = 46;
constexpr int bar_left = 320;
constexpr int bar_height = 15;
constexpr int longest_bar = 280;

constexpr const char* style = R"(<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.card { fill: #ffffff; stroke: #d1d9e0 } .strong { font-weight: 600; font-size: 15px }
.ours { fill: #0969da } .peer { fill: #9aa4af } .note { fill: #59636e } .end { text-anchor: end }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .card { fill: #0d1117; stroke: #3d444d }
  .ours { fill: #4493f8 } .peer { fill: #656c76 } .note { fill: #9198a1 }
}
</style>
)";

void write_text(std::ostream& out, int x, int y, const char* classes, const std::string& text) {
  out << "<text x='" << x << "' y='" << y << "' class='" << classes << "'>" << text << "</text>\n";
}

void write_row(std::ostream& out, int top, const Verdict& verdict) {
  if (!verdict.ours || !verdict.best || !verdict.ratio) {
    return;
  }
  const double largest = std::max(verdict.ours->median, verdict.best->median);
  const auto write_bar = [&](int y, const char* classes, const Figure& figure) {
    const int length = std::max(1, static_cast<int>(longest_bar * figure.median / largest));
    out << "<rect x='" << bar_left << "' y='" << y << "' width='" << length << "' height='"
        << bar_height << "' rx='2' class='" << classes << "'/>\n";
    write_text(out, bar_left + length + 6, y + 12, "",
               rounded(figure.median) + ' ' + verdict.unit + ", " + figure.label);
  };
  write_text(out, margin, top + 21, "", verdict.headline);
  write_bar(top, "ours", *verdict.ours);
  write_bar(top + bar_height + 2, "peer", *verdict.best);
  write_text(out, width - margin, top + 21, "strong end", rounded(*verdict.ratio) + "×");
}

}  // namespace

void write_chart(std::ostream& out, const std::vector<Verdict>& verdicts) {
  const auto is_shown = [](const Verdict& one) { return !one.headline.empty() && one.ratio; };
  const auto height = header_height + row_height * std::ranges::count_if(verdicts, is_shown) + 6;
  const std::string title = "bulkhead against the best peer in each row";
  out << "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='" << width << "' height='"
      << height << "' viewBox='0 0 " << width << ' ' << height << "'>\n<title>" << title
      << "</title>\n"
      << style << "<rect x='0.5' y='0.5' width='" << width - 1 << "' height='" << height - 1
      << "' rx='6' class='card'/>\n";
  write_text(out, margin, 28, "strong", title);
  write_text(
      out, margin, 47, "note",
      "Medians. Shorter is better, and a ratio above 1 is a win. Each row has its own scale.");
  int top = header_height;
  for (const Verdict& verdict : verdicts) {
    if (is_shown(verdict)) {
      write_row(out, top, verdict);
      top += row_height;
    }
  }
  out << "</svg>\n";
}

}  // namespace perf
