#pragma once

#include <bulkhead/options.hpp>

#include <string>

namespace bulkhead::test {

/// Lanes whose names would break a scrape, or collide, if they were exported carelessly.
inline Options with_awkward_names(Options options) {
  using namespace std::string_literals;
  for (const std::string& name :
       {"say \"hi\"\\\n"s, "café"s, "caf\xE9"s, "caf\xE8"s, "caf\uFFFDe9"s, "(other)"s, "nul\0"s,
        "\x1b[2J"s, "\xED\xA0\x80"s, "\xC0\xAF"s, "\xF4\x90\x80\x80"s}) {
    options.lanes.push_back({.name = name});
  }
  return options;
}

}  // namespace bulkhead::test
