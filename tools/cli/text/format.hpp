#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

// Names and figures for people to read.
namespace bulkhead::cli {

inline double in_seconds(std::chrono::duration<double> time) { return time.count(); }

/// With control characters, invisible ones and bytes that are not UTF-8 spelled out, such as
/// "\x1b", so that the text cannot drive a terminal.
std::string printable(std::string_view text);

/// As `printable`, with only about `kept` bytes from each end of a longer text.
std::string abbreviated(std::string_view text, std::size_t kept);

inline std::string short_name(std::string_view name) { return abbreviated(name, 16); }

/// A key has at most 64 bytes, and is shown whole so that it can be searched for.
inline std::string key_text(std::string_view key) { return abbreviated(key, 32); }

/// Three significant digits and a unit: "1.25 ms".
std::string time_text(double seconds);

/// "0.42", "7.5", "12,345", or from 10^15 on "1.2e+15".
std::string number_text(double number);

/// "1 slot" or "2.5 slots".
std::string counted(double number, std::string_view noun);

/// "12%" for 0.12. Only 0 gives "0%", and only 1 gives "100%".
std::string percent_text(double ratio);

/// `part / whole`, or 0 if there is no whole.
inline double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// Breaks at spaces into lines that start with `indent`.
std::string wrapped(std::string_view text, std::string_view indent);

}  // namespace bulkhead::cli
