#include "io/files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

namespace bulkhead::cli {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          std::string("cannot ").append(verb) + " " + path);
}

File open_to(std::string_view verb, const std::string& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode));
  if (!file) {
    fail_to(verb, path);
  }
  return file;
}

void write_all(std::FILE* file, const std::string& name, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file) != text.size() || std::fflush(file) != 0) {
    fail_to("write", name);
  }
}

}  // namespace

std::string read_file(const std::string& path) {
  const File owned = path == "-" ? File() : open_to("read", path, "rb");
  std::FILE* file = owned ? owned.get() : stdin;
  std::string text;
  std::array<char, 1 << 16> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file)) {
    if (text.append(block.data(), count).size() > max_input_bytes) {
      throw std::runtime_error(path + ": larger than the limit of 128 MB");
    }
  }
  if (std::ferror(file) != 0) {
    fail_to("read", path);
  }
  return text;
}

void check_output(const std::string& path, std::initializer_list<std::string> inputs) {
  if (path.empty()) {
    return;
  }
  for (const std::string& input : inputs) {
    if (std::error_code missing; std::filesystem::equivalent(path, input, missing)) {
      throw std::invalid_argument(path + " is an input, and would be overwritten");
    }
  }
  const bool existed = std::filesystem::exists(std::filesystem::symlink_status(path));
  open_to("write", path, "ab");
  if (!existed) {
    std::filesystem::remove(path);
  }
}

void write_file(const std::string& path, std::string_view text) {
  write_all(open_to("write", path, "wb").get(), path, text);
}

void print(std::string_view text) { write_all(stdout, "the output", text); }

}  // namespace bulkhead::cli
