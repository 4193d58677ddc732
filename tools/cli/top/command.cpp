#include "commands.hpp"
#include "io/json.hpp"
#include "io/output.hpp"
#include "metrics/culprits.hpp"
#include "metrics/interval.hpp"
#include "metrics/server.hpp"
#include "text/format.hpp"
#include "top/screen.hpp"
#include "top/view.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <thread>

namespace bulkhead::cli {
namespace {

/// Polls a server, and keeps the view of the latest interval.
class Poller {
 public:
  explicit Poller(const TopArguments& arguments)
      : arguments_(arguments), server_(arguments.url, arguments.status, arguments.timeout) {}

  /// False if `cancelled` ended the request.
  bool read(const std::function<bool()>& cancelled = {}) {
    due_ = std::chrono::steady_clock::now() + arguments_.interval;
    std::optional<Scrape> latest = server_.read(cancelled);
    if (!latest) {
      return false;
    }
    const Scrape interval = since(previous_, *latest);
    lanes_ = view_of(interval);
    culprits_.clear();
    for (const ScrapedExecutor& executor : interval) {
      std::ranges::move(culprits_in(executor), std::back_inserter(culprits_));
    }
    heading_ = fmt::format("{}  {}, rates over the last {}", server_.name(),
                           counted(static_cast<double>(lanes_.size()), "lane"),
                           time_text(interval.front().seconds));
    previous_ = std::move(*latest);
    ++readings_;
    return true;
  }

  [[nodiscard]] bool is_done() const { return readings_ == arguments_.count; }
  [[nodiscard]] std::chrono::steady_clock::time_point due() const { return due_; }
  [[nodiscard]] const std::vector<LaneView>& lanes() const { return lanes_; }
  [[nodiscard]] const std::string& heading() const { return heading_; }
  [[nodiscard]] const std::vector<Culprit>& culprits() const { return culprits_; }

  /// The lines between the heading and the table, with at most `most` culprits.
  [[nodiscard]] std::vector<std::string> notes(std::size_t most) const {
    std::vector<std::string> lines;
    for (const Culprit& culprit : std::span(culprits_).first(std::min(most, culprits_.size()))) {
      lines.push_back((previous_.size() > 1 ? short_name(culprit.executor) + ": " : "") +
                      culprit.text);
    }
    if (culprits_.size() > most) {
      lines.push_back(fmt::format("{} more do not fit.", culprits_.size() - most));
    }
    if (!server_.status_note().empty()) {
      lines.push_back(server_.status_note());
    }
    return lines;
  }

 private:
  const TopArguments& arguments_;
  Server server_;
  Scrape previous_;
  std::vector<LaneView> lanes_;
  std::vector<Culprit> culprits_;
  std::string heading_;
  std::uint64_t readings_ = 0;
  std::chrono::steady_clock::time_point due_;
};

void draw(const Poller& poller) {
  std::vector<std::string> above = poller.notes(Screen::height() / 3);
  above.insert(above.begin(), poller.heading());
  above.emplace_back();
  const std::size_t other_lines = above.size() + 2;
  const auto& lanes = poller.lanes();
  const std::size_t room = std::max(Screen::height(), other_lines + 1) - other_lines;
  const auto shown = static_cast<std::ptrdiff_t>(std::min(room, lanes.size()));
  std::vector<std::string> lines =
      text_lines(view_table({lanes.begin(), lanes.begin() + shown}), Screen::width());
  lines.front() = "\x1b[7m" + lines.front() + "\x1b[m";
  lines.insert(lines.begin(), above.begin(), above.end());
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
  std::string text = poller.heading() + "\n";
  for (const std::string& note : poller.notes(poller.culprits().size())) {
    text += note + "\n";
  }
  return text + table_text(view_table(poller.lanes())) + "\n";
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
    print(arguments.json ? json_text(poller.lanes(), poller.culprits()) : plain_frame(poller));
    if (poller.is_done()) {
      return;
    }
    std::this_thread::sleep_until(poller.due());
    poller.read();
  }
}

}  // namespace bulkhead::cli
