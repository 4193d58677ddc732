#pragma once

#include <string>
#include <vector>

#include "load.hpp"

namespace database_load {

/// From `begin` up to `end`, in seconds since the start.
struct Period {
  int begin = 0;
  int end = 0;
};

/// A row for each server. Goodput counts the 200 responses that came within the client's patience.
std::string table(const std::vector<Recording>& recordings, const Traffic& traffic, Period slow);

/// An SVG file of goodput, latency and the limit, second by second.
std::string plot(const std::vector<Recording>& recordings, const Traffic& traffic, Period slow);

}  // namespace database_load
