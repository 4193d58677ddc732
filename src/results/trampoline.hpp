#pragma once

#include <bulkhead/detail/future_state.hpp>

// A callback may end another task, whose callback ends a third, and so on. `resume_here` keeps such
// a chain from overflowing the stack: beyond a small depth it postpones the next link until the one
// around it has returned.
namespace bulkhead::detail {

/// Whether `resume_here` would postpone a continuation, which must then outlive its caller.
bool would_postpone() noexcept;

/// Runs what this thread has postponed.
void resume_postponed() noexcept;

}  // namespace bulkhead::detail
