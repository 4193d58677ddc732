#include "top/screen.hpp"

#include "io/output.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <system_error>

namespace bulkhead::cli {
namespace {

winsize terminal_size() {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_row == 0 || size.ws_col == 0 ? winsize{24, 80, 0, 0} : size;
}

}  // namespace

Screen::Screen() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGWINCH}) {
    sigaddset(&watched, signal);
  }
  signals_ = signalfd(-1, &watched, SFD_CLOEXEC);
  if (signals_ < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot watch for signals");
  }
  pthread_sigmask(SIG_BLOCK, &watched, &old_mask_);

  if (termios settings{}; tcgetattr(STDIN_FILENO, &settings) == 0) {
    keyboard_ = settings;
    settings.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    settings.c_cc[VSUSP] = _POSIX_VDISABLE;  // Ctrl-Z would leave the shell on this screen.
    tcsetattr(STDIN_FILENO, TCSANOW, &settings);
  }
  std::fputs("\x1b[?1049h\x1b[?25l\x1b[?7l", stdout);  // Alternate screen, no cursor, no wrapping.
  std::fflush(stdout);
}

Screen::~Screen() {
  std::fputs("\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
  std::fflush(stdout);
  if (keyboard_) {
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &*keyboard_);
  }
  close(signals_);
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

std::size_t Screen::width() { return terminal_size().ws_col; }
std::size_t Screen::height() { return terminal_size().ws_row; }

void Screen::show(const std::vector<std::string>& lines) {
  const std::size_t rows = height();
  std::string frame = "\x1b[H";
  for (std::size_t row = 0; row < rows; ++row) {
    frame.append(row == 0 ? "" : "\n")
        .append("\x1b[2K")
        .append(row < lines.size() ? lines[row] : "");
  }
  print(frame);
}

Screen::Event Screen::wait_until(std::chrono::steady_clock::time_point when) {
  using std::chrono::milliseconds;
  std::array<pollfd, 2> sources{pollfd{signals_, POLLIN, 0},
                                pollfd{keyboard_ ? STDIN_FILENO : -1, POLLIN, 0}};
  while (true) {
    const auto left = std::chrono::ceil<milliseconds>(when - std::chrono::steady_clock::now());
    if (poll(sources.data(), sources.size(), std::max(0, static_cast<int>(left.count()))) <= 0) {
      return Event::time_passed;
    }
    if (signalfd_siginfo signal{}; sources[0].revents != 0) {
      const bool resized =
          read(signals_, &signal, sizeof signal) > 0 && signal.ssi_signo == SIGWINCH;
      return resized ? Event::resized : Event::quit;
    }
    if (char key = 0; read(STDIN_FILENO, &key, 1) <= 0 || key == 'q' || key == 'Q') {
      return Event::quit;
    }
  }
}

}  // namespace bulkhead::cli
