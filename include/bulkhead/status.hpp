#pragma once

#include <bulkhead/detail/export.hpp>

#include <string>
#include <string_view>

// What metrics cannot hold: keys, running tasks, and the names of folded lanes. Link to
// `bulkhead::prometheus`. docs/metrics.md describes the page.
namespace bulkhead {

/// The `Content-Type` to send with `status_json()`.
inline constexpr std::string_view status_content_type = "application/json";

/// The body of a `/status` reply, for every live executor. `bulkhead top` looks for it beside
/// `/metrics`. It shows clients' keys, so serve it only to operators.
///
/// Of each executor it lists at most 64 lanes, worst first, and 256 running tasks, oldest first.
/// It is thread-safe, and returns while every worker is stuck. It briefly takes the lock of each
/// fair lane that it lists.
BULKHEAD_API std::string status_json();

}  // namespace bulkhead
