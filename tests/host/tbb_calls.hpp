#pragma once

#include <functional>

// What the tests ask of oneTBB.
namespace bulkhead::test {

/// Calls `body` that many times in a `tbb::parallel_for`, each as a piece that a thread may steal.
void parallel_loop(int pieces, const std::function<void()>& body);

/// Passes `body` to `tbb::this_task_arena::enqueue`.
void enqueue_here(std::function<void()> body);

/// Runs `body` on one of oneTBB's own threads, through a new arena, and does not wait for it.
void enqueue_in_a_new_arena(std::function<void()> body);

/// Runs `body` on this thread, in a new arena.
void execute_in_a_new_arena(const std::function<void()>& body);

/// Sends a message to a flow graph whose node calls `body`. Calls `wait`, and then `wait_for_all`.
void run_flow_graph(const std::function<void()>& body, const std::function<void()>& wait);

/// Whether `tbb::finalize` works.
bool finalize_tbb();

}  // namespace bulkhead::test
