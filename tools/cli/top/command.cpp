#include "commands.hpp"
#include "io/http.hpp"
#include "io/json.hpp"
#include "io/output.hpp"
#include "metrics/interval.hpp"
#include "text/format.hpp"
#include "top/screen.hpp"
#include "top/view.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

namespace bulkhead::cli {
namespace {

/// Polls a server's metrics, and keeps the view of the latest interval.
class Poller {
 public:
  explicit Poller(const TopArguments& arguments)
      : arguments_(arguments), url_(metrics_url(arguments.url)) {}

  /// False if `cancelled` ended the request.
  bool read(const std::function<bool()>& cancelled = {}) {
    due_ = std::chrono::steady_clock::now() + arguments_.interval;
    const std::optional<std::string> text = http_get(url_, arguments_.timeout, cancelled);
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

void draw(const Poller& poller) {
  constexpr std::size_t other_lines = 4;
  const auto& lanes = poller.lanes();
  const std::size_t room = std::max(Screen::height(), other_lines + 1) - other_lines;
  const auto shown = static_cast<std::ptrdiff_t>(std::min(room, lanes.size()));
  std::vector<std::string> lines =
      text_lines(view_table({lanes.begin(), lanes.begin() + shown}), Screen::width());
  lines.front() = "\x1b[7m" + lines.front() + "\x1b[m";
  lines.insert(lines.begin(), {poller.heading(), ""});
  lines.resize(room + other_lines - 1);
  lines.push_back(room < lanes.size()
                      ? fmt::format("q quits. {} healthier lanes do not fit.", lanes.size() - room)
                      : "q quits.");
  Screen::show(lines);
}

void show_live(Poller& poller) {
  Screen screen;
  const auto asked_to_quit = [&] {
    return screen.wait_until(std::chrono::steady_clock::now()) == Screen::Event::quit;
  };
  while (true) {
    draw(poller);
    const Screen::Event event = screen.wait_until(poller.due());
    if (event == Screen::Event::quit ||
        (event == Screen::Event::time_passed && !poller.read(asked_to_quit))) {
      return;
    }
  }
}

std::string plain_frame(const Poller& poller) {
  return poller.heading() + "\n" + table_text(view_table(poller.lanes())) + "\n";
}

}  // namespace

void top_command(const TopArguments& arguments) {
  Poller poller(arguments);
  poller.read();
  if (!arguments.json && arguments.count == 0 && isatty(STDOUT_FILENO) != 0) {
    show_live(poller);
    return;
  }
  while (true) {
    print(arguments.json ? json_text(poller.lanes()) : plain_frame(poller));
    if (poller.is_done()) {
      return;
    }
    std::this_thread::sleep_until(poller.due());
    poller.read();
  }
}

}  // namespace bulkhead::cli
