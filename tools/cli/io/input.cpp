#include "io/input.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace bulkhead::cli {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, CloseFile> owned(path == "-" ? nullptr
                                                                : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : owned.get();
  std::string text;
  std::array<char, 1 << 16> block{};
  while (file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0) {
    const std::size_t count = std::fread(block.data(), 1, block.size(), file);
    if (text.append(block.data(), count).size() > max_input_bytes) {
      throw std::runtime_error(path + ": larger than the limit of 128 MB");
    }
  }
  if (file == nullptr || std::ferror(file) != 0) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot read " + path);
  }
  return text;
}

}  // namespace bulkhead::cli
