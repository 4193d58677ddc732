#pragma once

#include <string>
#include <string_view>
#include <vector>

// Everything that the command writes. A failure throws a `std::runtime_error` that names the file
// and the cause.
namespace bulkhead::cli {

/// Checks, before a long run, that the files at `outputs` can be written, and changes none of them.
/// Throws `std::invalid_argument` if two are the same file, or if one is among the `inputs`, where
/// "-" is standard input. Empty paths are skipped.
void check_outputs(const std::vector<std::string>& outputs, const std::vector<std::string>& inputs);

struct OutputFile {
  std::string path;
  std::string text;
};

/// Writes the files, and then prints `printed`. A regular file is replaced atomically, so a failure
/// leaves its old content. Every output is tried before a failure is thrown.
void write_outputs(const std::vector<OutputFile>& files, std::string_view printed);

/// Writes to standard output, unbuffered.
void print(std::string_view text);

/// Writes to standard error. It never throws, because a run must not fail for its progress display.
void print_status(std::string_view text);

}  // namespace bulkhead::cli
