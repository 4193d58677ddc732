#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "support/waiting.hpp"

// The job server as a child process, and clients that send it raw bytes on loopback.
namespace bulkhead::test {

inline int checked(int result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

/// Owns a socket or a pipe.
class Stream {
 public:
  explicit Stream(int fd = -1) : fd_(fd) {}
  Stream(Stream&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Stream& operator=(Stream&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Stream() { hang_up(); }

  void hang_up() {
    if (fd_ >= 0) {
      close(std::exchange(fd_, -1));
    }
  }

  void send(std::string_view bytes) const {
    checked(static_cast<int>(::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL)), "send");
  }

  /// Reads to the end, or until `wanted` has come.
  [[nodiscard]] std::string read(std::string_view wanted = "") const {
    std::string text;
    std::array<char, 4096> chunk{};
    while (wanted.empty() || text.find(wanted) == std::string::npos) {
      pollfd readable{.fd = fd_, .events = POLLIN, .revents = 0};
      if (checked(poll(&readable, 1, patience / 1ms), "poll") == 0) {
        throw std::runtime_error("nothing more came after: " + text);
      }
      const int size = checked(static_cast<int>(::read(fd_, chunk.data(), chunk.size())), "read");
      if (size == 0) {
        break;
      }
      text.append(chunk.data(), static_cast<std::size_t>(size));
    }
    return text;
  }

  static const Stream& first_to_answer(const Stream& one, const Stream& other) {
    std::array<pollfd, 2> both{{{one.fd_, POLLIN, 0}, {other.fd_, POLLIN, 0}}};
    checked(poll(both.data(), both.size(), patience / 1ms), "poll");
    return both[0].revents != 0 ? one : other;
  }

 private:
  int fd_;
};

class RunningServer {
 public:
  RunningServer(const std::string& config, const std::string& grace_ms = "600000",
                const std::string& port = "0", const std::string& database = "") {
    const char* database_flag = database.empty() ? nullptr : "--database";  // Null ends the list.
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    output_ = Stream(ends[0]);
    const Stream childs_end(ends[1]);
    pid_ = checked(fork(), "fork");
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(ends[1], STDOUT_FILENO);
      dup2(ends[1], STDERR_FILENO);
      execl(JOB_SERVER, JOB_SERVER, "--config", config.c_str(), "--port", port.c_str(),
            "--grace-ms", grace_ms.c_str(), database_flag, database.c_str(), nullptr);
      _exit(127);
    }
    greeting_ = output_.read("\n");
  }

  ~RunningServer() {
    if (pid_ != 0) {
      kill(pid_, SIGKILL);
      waitpid(pid_, nullptr, 0);
    }
  }

  /// Its first line, which says where it listens or why it does not.
  [[nodiscard]] const std::string& greeting() const { return greeting_; }

  [[nodiscard]] int port() const {
    const std::string prefix = "listening on http://127.0.0.1:";
    if (!greeting_.starts_with(prefix)) {
      throw std::runtime_error("the server did not start: " + greeting_);
    }
    return std::stoi(greeting_.substr(prefix.size()));
  }

  /// Opens a connection and sends `bytes`.
  [[nodiscard]] Stream send(std::string_view bytes) const {
    const int fd = checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    Stream client(fd);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(static_cast<std::uint16_t>(port()));
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    checked(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
    client.send(bytes);
    return client;
  }

  /// Gives the line that the server prints in answer.
  std::string signal(int number) const {
    checked(kill(pid_, number), "kill");
    return output_.read("\n");
  }

  /// Waits for the end. Gives the exit code, or -1 after a signal, and the last of the output.
  std::pair<int, std::string> wait() {
    std::string rest = output_.read();
    int status = 0;
    checked(waitpid(std::exchange(pid_, 0), &status, 0), "waitpid");
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, std::move(rest)};
  }

  [[nodiscard]] bool running() const { return pid_ != 0; }

 private:
  pid_t pid_ = 0;
  Stream output_;
  std::string greeting_;
};

}  // namespace bulkhead::test
