#include <gtest/gtest.h>

#include <fcntl.h>
#include <pty.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <array>
#include <csignal>
#include <cstdio>
#include <optional>
#include <string>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::test {
namespace {

enum class Channel : std::uint8_t { pipe, socket, terminal };

/// While it lives, stderr is a blocking channel that only the test reads.
class Redirection {
 public:
  explicit Redirection(Channel kind) {
    const int result = kind == Channel::pipe ? pipe(ends_.data())
                       : kind == Channel::socket
                           ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data())
                           : openpty(ends_.data(), &ends_[1], nullptr, nullptr, nullptr);
    EXPECT_EQ(result, 0);
    fcntl(ends_[0], F_SETFL, O_NONBLOCK);
    dup2(ends_[1], STDERR_FILENO);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    dup2(original_, STDERR_FILENO);
    close(original_);
    close(ends_[1]);
    close_reader();
  }

  void block() const {
    if (isatty(ends_[1]) != 0) {
      tcflow(ends_[1], TCOOFF);  // NOLINT(concurrency-mt-unsafe): as Ctrl-S does.
      return;
    }
    fcntl(ends_[1], F_SETFL, O_NONBLOCK);
    const std::string block(4096, '.');
    while (write(ends_[1], block.data(), block.size()) > 0) {
    }
    fcntl(ends_[1], F_SETFL, 0);
  }

  /// Unblocks it, and gives all that has come so far.
  const std::string& read_all() {
    tcflow(ends_[1], TCOON);  // NOLINT(concurrency-mt-unsafe): as Ctrl-Q does.
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0; (size = read(ends_[0], buffer.data(), buffer.size())) > 0;) {
      text_.append(buffer.data(), static_cast<std::size_t>(size));
    }
    return text_;
  }

  void close_reader() { close(std::exchange(ends_[0], -1)); }

 private:
  int original_ = dup(STDERR_FILENO);
  std::array<int, 2> ends_{};
  std::string text_;
};

/// While it lives, no file can be opened, so stderr cannot be opened again either.
class NoMoreFiles {
 public:
  NoMoreFiles() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit standard_streams{3, before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &standard_streams);
  }
  NoMoreFiles(const NoMoreFiles&) = delete;
  NoMoreFiles& operator=(const NoMoreFiles&) = delete;
  ~NoMoreFiles() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

/// Makes three tasks fail, and says whether the executor goes on.
bool survives_failures(const Executor& executor, bool may_open_files = true) {
  std::optional<NoMoreFiles> limit;
  if (!may_open_files && !under_asan) {  // UBSan opens a pipe to check a type.
    limit.emplace();
  }
  post_many(executor, 3, throwing);
  return executor.drain_for(patience);
}

TEST(Stderr, ThatIsFullBlocksNothingAndGetsTheCountLater) {
  for (const Channel kind : {Channel::pipe, Channel::socket, Channel::terminal}) {
    for (const bool may_open_files : {true, false}) {
      Redirection channel(kind);
      channel.block();
      {
        const Executor executor;
        EXPECT_TRUE(survives_failures(executor, may_open_files));
        EXPECT_EQ(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK, 0);
        channel.read_all();
      }
      EXPECT_TRUE(eventually([&] { return mentions(channel.read_all(), {"3 more failed"}); }));
    }
  }
}

TEST(Stderr, ThatIsStillFullDoesNotBlockTheDestructor) {
  const Redirection channel(Channel::pipe);
  channel.block();
  EXPECT_TRUE(survives_failures(Executor()));
}

TEST(Stderr, GetsItsLineWhileAnotherThreadHoldsStdiosLock) {
  for (const Channel kind : {Channel::pipe, Channel::socket, Channel::terminal}) {
    Redirection channel(kind);
    const Executor executor;
    flockfile(stderr);
    const bool survived = survives_failures(executor, false);
    funlockfile(stderr);
    EXPECT_TRUE(survived);
    EXPECT_TRUE(eventually([&] { return mentions(channel.read_all(), {"task ended"}); }));
  }
}

TEST(Stderr, ThatHasNoReaderRaisesNoSignal) {
  const auto handler = std::signal(SIGPIPE, SIG_DFL);
  for (const Channel kind : {Channel::pipe, Channel::socket}) {
    for (const bool may_open_files : {true, false}) {
      Redirection channel(kind);
      channel.close_reader();
      EXPECT_TRUE(survives_failures(Executor(), may_open_files));
    }
  }
  static_cast<void>(std::signal(SIGPIPE, handler));
}

}  // namespace
}  // namespace bulkhead::test
