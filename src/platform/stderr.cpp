#include "platform/stderr.hpp"

#include "platform/signal_mask.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <iterator>

namespace bulkhead::detail {
namespace {

// O_NONBLOCK belongs to the open file, which the host and other processes share. So this opens the
// pipe or terminal again, to have flags of its own.
ssize_t write_to_pipe_or_terminal(std::string_view line) noexcept {
  const int own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (own >= 0) {
    const ssize_t written = write(own, line.data(), line.size());
    close(own);
    return written;
  }
  // It may belong to another user, as in a container. Then the kernel may offer a flag for one
  // write. Without that, only another writer that fills it after the poll can cause a wait.
  const iovec piece{const_cast<char*>(line.data()), line.size()};
  const ssize_t written = pwritev2(STDERR_FILENO, &piece, 1, -1, RWF_NOWAIT);
  if (written >= 0 || errno == EAGAIN || errno == EPIPE) {
    return written;
  }
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
  poll(&output, 1, 0);
  return output.revents == POLLOUT ? write(STDERR_FILENO, line.data(), line.size()) : -1;
}

ssize_t write_without_waiting(std::string_view line) noexcept {
  struct stat file {};
  if (fstat(STDERR_FILENO, &file) != 0) {
    return -1;
  }
  if (S_ISSOCK(file.st_mode)) {
    return send(STDERR_FILENO, line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  return S_ISREG(file.st_mode) ? write(STDERR_FILENO, line.data(), line.size())
                               : write_to_pipe_or_terminal(line);
}

bool is_pending(int signal) noexcept {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, signal) == 1;
}

void discard_pending(int signal) noexcept {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  const timespec no_wait{};
  sigtimedwait(&only, nullptr, &no_wait);
}

}  // namespace

bool try_write_stderr(std::string_view line) noexcept {
  const BlockedSignals blocked;  // With SIGTTOU blocked, a terminal does not stop a background job.
  const bool had_sigpipe = is_pending(SIGPIPE);
  const bool complete = write_without_waiting(line) == std::ssize(line);
  if (!complete && !had_sigpipe) {
    discard_pending(SIGPIPE);
  }
  return complete;
}

}  // namespace bulkhead::detail
