#include "tbb_calls.hpp"

#include <tbb/flow_graph.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <mutex>
#include <new>
#include <utility>

// oneTBB hands work between threads inside its own library, where ThreadSanitizer cannot see. So
// this one file is built without it, and a mutex, which it does see, shows it what oneTBB
// guarantees: work comes after the call that submits it, and before the return of one that waits.
// Each `body` is still checked.
namespace bulkhead::test {
namespace {

void synchronize() {
  static std::mutex edge;
  const std::lock_guard lock(edge);
}

void call_between_edges(const std::function<void()>& body) {
  synchronize();
  body();
  synchronize();
}

// Only the result's one call touches `body`, so that no copy of it is left for oneTBB to move.
auto to_call_once(std::function<void()> body) {
  const auto* kept = new std::function(std::move(body));
  synchronize();
  return [kept] {
    call_between_edges(*kept);
    delete kept;
  };
}

}  // namespace

void parallel_loop(int pieces, const std::function<void()>& body) {
  synchronize();
  tbb::parallel_for(
      0, pieces, [&](int) { call_between_edges(body); }, tbb::simple_partitioner());
  synchronize();
}

void enqueue_here(std::function<void()> body) {
  tbb::this_task_arena::enqueue(to_call_once(std::move(body)));
}

void enqueue_in_a_new_arena(std::function<void()> body) {
  tbb::task_arena().enqueue(to_call_once(std::move(body)));
}

void execute_in_a_new_arena(const std::function<void()>& body) { tbb::task_arena().execute(body); }

void run_flow_graph(const std::function<void()>& body, const std::function<void()>& wait) {
  tbb::flow::graph graph;
  tbb::flow::continue_node<tbb::flow::continue_msg> node(
      graph, [&](tbb::flow::continue_msg) { call_between_edges(body); });
  synchronize();
  node.try_put({});
  wait();
  graph.wait_for_all();
  synchronize();
}

bool finalize_tbb() {
  tbb::task_scheduler_handle handle{tbb::attach()};
  return tbb::finalize(handle, std::nothrow);
}

}  // namespace bulkhead::test
