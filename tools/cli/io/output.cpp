#include "io/output.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

namespace bulkhead::cli {
namespace {

namespace fs = std::filesystem;
using FileStatus = struct stat;

/// Throws the cause in `errno` unless a system call `succeeded`.
void check_write(bool succeeded, const std::string& name) {
  if (!succeeded) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot write " + name);
  }
}

void write_all(int descriptor, std::string_view text, const std::string& name) {
  while (!text.empty()) {
    const ssize_t count = write(descriptor, text.data(), text.size());
    check_write(count >= 0, name);
    text.remove_prefix(static_cast<std::size_t>(count));
  }
}

std::optional<FileStatus> status_of(const std::string& path) {
  FileStatus status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

std::optional<FileStatus> status_of(int descriptor) {
  FileStatus status{};
  return fstat(descriptor, &status) == 0 ? std::optional(status) : std::nullopt;
}

bool same_file(const std::optional<FileStatus>& one, const std::optional<FileStatus>& other) {
  return one && other && one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

class Descriptor {
 public:
  Descriptor(int number, const std::string& name) : number_(number) {
    check_write(number >= 0, name);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

/// A new file beside `target`. It is removed unless `commit` renames it to `target`.
class Replacement {
 public:
  Replacement(fs::path target, const std::string& name)
      : target_(std::move(target)),
        name_(name),
        path_(target_.parent_path() / ".bulkhead-XXXXXX"),
        file_(mkstemp(path_.data()), name) {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!committed_) {
      unlink(path_.c_str());
    }
  }

  void commit(std::string_view text) {
    write_all(file_.get(), text, name_);
    copy_permissions();
    check_write(fsync(file_.get()) == 0 && rename(path_.c_str(), target_.c_str()) == 0, name_);
    committed_ = true;
  }

 private:
  /// Results are ignored: only root may change an owner, and some file systems have no modes.
  void copy_permissions() const {
    const mode_t mask = umask(0);  // NOLINT(concurrency-mt-unsafe): no other thread creates files.
    umask(mask);                   // NOLINT(concurrency-mt-unsafe)
    const std::optional<FileStatus> old = status_of(target_);
    if (old) {
      std::ignore = fchown(file_.get(), static_cast<uid_t>(-1), old->st_gid);
      std::ignore = fchown(file_.get(), old->st_uid, static_cast<gid_t>(-1));
    }
    fchmod(file_.get(), old ? old->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
  }

  fs::path target_;
  const std::string& name_;
  std::string path_;
  Descriptor file_;
  bool committed_ = false;
};

/// Where an output path leads, which decides how it is written.
class Destination {
 public:
  explicit Destination(const std::string& path) : path_(path), status_(status_of(path)) {
    check_write(status_ || errno == ENOENT, path);
  }

  /// Whether writing would destroy what the file at `input` holds.
  [[nodiscard]] bool overwrites(const std::string& input) const {
    return is_regular() &&
           same_file(status_, input == "-" ? status_of(STDIN_FILENO) : status_of(input));
  }

  /// The path with every symbolic link followed, even one whose target does not exist yet.
  [[nodiscard]] fs::path target() const {
    fs::path path = fs::absolute(path_);
    while (fs::is_symlink(path)) {  // A loop of links has failed in the constructor.
      path = path.parent_path() / fs::read_symlink(path);
    }
    return fs::weakly_canonical(path);
  }

  /// Does not open the file, because that would end the input of a named pipe's reader.
  void check_writable() const {
    if (standard_stream()) {
      return;
    }
    errno = EISDIR;
    check_write(!path_.ends_with('/') && !(status_ && S_ISDIR(status_->st_mode)), path_);
    check_write(!status_ || access(path_.c_str(), W_OK) == 0, path_);
    if (is_replaced()) {
      const Replacement trial(target(), path_);
    }
  }

  void write(std::string_view text) const {
    if (is_replaced()) {
      Replacement(target(), path_).commit(text);
    } else if (const std::optional<int> stream = standard_stream()) {
      write_all(*stream, text, path_);
    } else {
      write_all(Descriptor(open(path_.c_str(), O_WRONLY), path_).get(), text, path_);
    }
  }

  /// False for a device, a pipe or a standard stream, which is written in place.
  [[nodiscard]] bool is_replaced() const {
    return !status_ || (is_regular() && !standard_stream());
  }

 private:
  [[nodiscard]] bool is_regular() const { return status_ && S_ISREG(status_->st_mode); }

  /// Replacing the file behind standard output or error would lose what is printed there.
  [[nodiscard]] std::optional<int> standard_stream() const {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      if (same_file(status_, status_of(stream))) {
        return stream;
      }
    }
    return std::nullopt;
  }

  const std::string& path_;
  std::optional<FileStatus> status_;
};

}  // namespace

void check_outputs(const std::vector<std::string>& outputs,
                   const std::vector<std::string>& inputs) {
  std::set<fs::path> targets;
  for (const std::string& path : outputs) {
    if (path.empty()) {
      continue;
    }
    const Destination destination(path);
    for (const std::string& input : inputs) {
      if (destination.overwrites(input)) {
        throw std::invalid_argument(path + " is an input, and would be overwritten");
      }
    }
    if (destination.is_replaced() && !targets.insert(destination.target()).second) {
      throw std::invalid_argument("two outputs both name " + path);
    }
    destination.check_writable();
  }
}

void write_outputs(const std::vector<OutputFile>& files, std::string_view printed) {
  std::string failures;
  const auto attempt = [&](const auto& write) {
    try {
      write();
    } catch (const std::system_error& error) {
      failures.append(failures.empty() ? "" : "; ").append(error.what());
    }
  };
  for (const OutputFile& file : files) {
    attempt([&] { Destination(file.path).write(file.text); });
  }
  attempt([&] { print(printed); });
  if (!failures.empty()) {
    throw std::runtime_error(failures);
  }
}

void print(std::string_view text) { write_all(STDOUT_FILENO, text, "the output"); }

void print_status(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace bulkhead::cli
