#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

// Files and programs that a test makes, and that end with it.
namespace bulkhead::test {

inline std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), path_);
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string path(const std::string& name) const { return path_ + "/" + name; }

  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view text) const {
    std::ofstream(path(name), std::ios::binary) << text;
    return path(name);
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "bulkhead-XXXXXX";
};

struct Finished {
  int status;  ///< The exit status, or minus the signal that ended it.
  std::string out;
  std::string err;
};

/// A program from PATH, with `input` as its standard input.
class Process {
 public:
  explicit Process(std::vector<std::string> arguments, std::string_view input = "") {
    std::vector<char*> argv;
    argv.reserve(arguments.size() + 1);
    for (std::string& argument : arguments) {
      argv.push_back(argument.data());
    }
    argv.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int descriptor = 0;
    for (const std::string& file :
         {folder_.write("in", input), folder_.write("out", ""), folder_.write("err", "")}) {
      posix_spawn_file_actions_addopen(&files, descriptor++, file.c_str(), O_RDWR, 0);
    }
    const int error = posix_spawnp(&id_, argv.front(), &files, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) {
      throw std::system_error(error, std::generic_category(), "cannot start " + arguments.front());
    }
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (id_ != 0) {
      signal(SIGKILL);
      wait();
    }
  }

  /// What it has written so far.
  [[nodiscard]] std::string out() const { return contents_of(folder_.path("out")); }
  [[nodiscard]] std::string err() const { return contents_of(folder_.path("err")); }

  void signal(int number) const { kill(id_, number); }

  Finished wait() {
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out(), err()};
  }

 private:
  TemporaryFolder folder_;
  pid_t id_ = 0;
};

}  // namespace bulkhead::test
