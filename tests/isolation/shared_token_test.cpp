// One stop token for tasks in several lanes. The standard library tells them one after another.

#include <gtest/gtest.h>

#include <stop_token>
#include <thread>

#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

TEST(SharedStopToken, ReachesOtherLanesWhileOneLanesCallbackKeepsItsCaller) {
  const Rig rig({.partitions = 2});
  const Lane other = rig.executor.lane(1);
  const std::stop_source source;
  const TaskOptions stoppable{.stop = source.get_token()};
  const Gate callback;
  const Gate body;
  const auto add_blocking_callback = [&] {
    rig.lane.run(nothing, stoppable).on_done([wait = callback.task()](Future<void>) { wait(); });
  };
  rig.occupy();
  // One on each side, because the order in which they are told is not specified.
  add_blocking_callback();
  std::stop_token running;
  must(other.post(
      [&running, wait = body.task()](const std::stop_token& token) {
        running = token;
        wait();
      },
      stoppable));
  ASSERT_TRUE(body.reached_by(1));
  Future<void> queued = other.run(nothing, stoppable);
  add_blocking_callback();

  const std::jthread stopper([&] { source.request_stop(); });
  EXPECT_TRUE(queued.wait_for(patience));
  EXPECT_TRUE(eventually([&] { return running.stop_requested(); }));
  callback.open();
  body.open();
  EXPECT_EQ(outcome(std::move(queued)), Reason::cancelled);
  rig.finish();
}

}  // namespace
}  // namespace bulkhead::test
