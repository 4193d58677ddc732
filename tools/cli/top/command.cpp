#include "commands.hpp"
#include "io/files.hpp"
#include "io/http.hpp"
#include "io/json.hpp"
#include "text/format.hpp"
#include "top/screen.hpp"
#include "top/view.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

namespace bulkhead::cli {
namespace {

/// Reads a server again and again, and keeps the view of the latest interval.
class Watch {
 public:
  explicit Watch(const TopArguments& arguments)
      : arguments_(arguments), url_(metrics_url(arguments.url)) {}

  /// False if it gave up.
  bool read(const std::function<bool()>& give_up = {}) {
    due_ = std::chrono::steady_clock::now() + arguments_.interval;
    const std::optional<std::string> text = http_get(url_, arguments_.timeout, give_up);
    if (!text) {
      return false;
    }
    Scrape latest = parse_metrics(*text, public_url(url_));
    const Scrape interval = since(previous_, latest);
    lanes_ = view_of(interval);
    heading_ = fmt::format("{}  {}, rates over the last {}", printable(public_url(url_)),
                           counted(static_cast<double>(lanes_.size()), "lane"),
                           time_text(interval.front().seconds));
    previous_ = std::move(latest);
    ++readings_;
    return true;
  }

  [[nodiscard]] bool is_done() const { return readings_ == arguments_.count; }
  [[nodiscard]] std::chrono::steady_clock::time_point due() const { return due_; }
  [[nodiscard]] const std::vector<LaneView>& lanes() const { return lanes_; }
  [[nodiscard]] const std::string& heading() const { return heading_; }

 private:
  const TopArguments& arguments_;
  std::string url_;
  Scrape previous_;
  std::vector<LaneView> lanes_;
  std::string heading_;
  std::uint64_t readings_ = 0;
  std::chrono::steady_clock::time_point due_;
};

void draw(const Watch& watch) {
  constexpr std::size_t other_lines = 4;
  const auto& lanes = watch.lanes();
  const std::size_t room = std::max(Screen::height(), other_lines + 1) - other_lines;
  const auto shown = static_cast<std::ptrdiff_t>(std::min(room, lanes.size()));
  std::vector<std::string> lines =
      text_lines(view_table({lanes.begin(), lanes.begin() + shown}), Screen::width());
  lines.front() = "\x1b[7m" + lines.front() + "\x1b[m";
  lines.insert(lines.begin(), {watch.heading(), ""});
  lines.resize(room + other_lines - 1);
  lines.push_back(room < lanes.size()
                      ? fmt::format("q quits. {} better lanes do not fit.", lanes.size() - room)
                      : "q quits.");
  Screen::show(lines);
}

void show_live(Watch& watch) {
  Screen screen;
  const auto asked_to_quit = [&] {
    return screen.wait_until(std::chrono::steady_clock::now()) == Screen::Event::quit;
  };
  while (true) {
    draw(watch);
    const Screen::Event event = screen.wait_until(watch.due());
    if (event == Screen::Event::quit ||
        (event == Screen::Event::time_passed && !watch.read(asked_to_quit))) {
      return;
    }
  }
}

std::string plain_frame(const Watch& watch) {
  return watch.heading() + "\n" + table_text(view_table(watch.lanes())) + "\n";
}

}  // namespace

void top_command(const TopArguments& arguments) {
  Watch watch(arguments);
  watch.read();
  if (!arguments.json && arguments.count == 0 && isatty(STDOUT_FILENO) != 0) {
    show_live(watch);
    return;
  }
  while (true) {
    print(arguments.json ? json_text(watch.lanes()) : plain_frame(watch));
    if (watch.is_done()) {
      return;
    }
    std::this_thread::sleep_until(watch.due());
    watch.read();
  }
}

}  // namespace bulkhead::cli
