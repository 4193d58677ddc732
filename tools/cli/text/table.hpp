#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bulkhead::cli {

struct Column {
  std::string heading{};
  bool is_text = false;  ///< Text goes to the left, and figures to the right.
  std::string group{};   ///< Starts a group of columns, under this title.
};

/// Its cells must be `printable` already.
struct Table {
  std::vector<Column> columns{};
  std::vector<std::vector<std::string>> rows{};
};

/// Aligned lines, with the headings first. Columns past `width` are left out.
std::vector<std::string> text_lines(const Table& table, std::size_t width = std::string::npos);

std::string table_text(const Table& table);

std::string html_table(const Table& table);

}  // namespace bulkhead::cli
