#pragma once

#include <string_view>

namespace bulkhead::detail {

/// Writes to standard error if that needs no wait for a reader. False unless all of `line` went.
///
/// It takes no lock of stdio's, changes none of the descriptor's flags and raises no signal. A pipe
/// gets a line of up to `PIPE_BUF` bytes whole or not at all.
bool try_write_stderr(std::string_view line) noexcept;

}  // namespace bulkhead::detail
