#pragma once

#include "harness/request.hpp"
#include "harness/tally.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

// What every contender offers, so that a row is written once for all of them.
namespace perf {

using Job = std::function<void()>;

/// The lanes to start. A peer has one pool for each.
struct Layout {
  std::vector<int> workers;  ///< For each lane.
  int capacity = 100;        ///< Of each lane. A peer only reserves it, unless `nearly_full`.
  int submitters = 1;
  int shared_workers = 0;  ///< If any, those who can put all the lanes on this many threads do.
  bool last_in_background = false;
  bool with_permits = false;
  bool fair = false;
};

/// What a burst's tasks use. A peer does the same job by hand.
enum class Feature {
  plain,
  big_capture,
  key,
  weight,
  future,
  max_wait,
  deadline,
  stop_token,
  nearly_full,
  nested,
  permit,         ///< Each task takes a permit or tries again, and gives it back on its worker.
  queued_permit,  ///< It queues for the permit, whose callback posts it.
  try_post,       ///< It takes a free slot or tries again.
  wait_for_room,  ///< As `nearly_full`, but bulkhead blocks where peers try again.
  bulk,           ///< bulkhead only.
};

inline constexpr int heavy_weight = 2;
/// Of each lane. Fewer than a burst needs, so that they run out.
inline constexpr int permit_count = 100;
inline constexpr std::chrono::hours long_wait{1};

/// One submitter's burst. Its tasks go to the lanes in turn.
struct Burst {
  Feature feature;
  std::size_t submitter;
  std::size_t tasks;
  std::size_t lanes;
  Tally* tally;
  std::vector<std::string> keys;  ///< A power of two of them. They reach the lanes in turn too.
  std::stop_token stop;

  /// Calls `post(lane, index, tick)` for each task, and again while it returns false.
  template <class Post>
  void each(Post post) const {
    const std::size_t last = std::min({tasks, lanes, max_last});
    tally->expect(tasks, last);
    const Tally::Step* const ordinary_step = tally->step(false);
    const Tally::Step* const last_step = tally->step(true);
    const std::size_t end = tasks;
    const std::size_t lane_count = lanes;
    for (std::size_t i = 0, lane = submitter % lane_count; i < end; ++i) {
      while (!post(lane, i, Tick{i + last < end ? ordinary_step : last_step})) {
        std::this_thread::yield();
      }
      lane = lane + 1 == lane_count ? 0 : lane + 1;
    }
  }

  [[nodiscard]] std::string_view key(std::size_t index) const {
    return keys[index & (keys.size() - 1)];
  }

  /// With thousands of lanes, a countdown for each would be one for nearly every task.
  static constexpr std::size_t max_last = 64;
};

/// A task with 256 bytes of captures.
struct BigTick {
  Tick tick;
  std::array<std::byte, 256 - sizeof(Tick)> ballast{};
  void operator()() const { tick(); }
};

/// How a server submits a request. A peer does the same job by hand.
enum class Call { post, key, deadline_and_stop, future, async_run };

/// One I/O thread's way into the lanes.
struct Client {
  std::function<void(Request&)> send;
  /// Takes the results that are ready, and returns how many. Empty if the call has no result.
  std::function<std::size_t()> collect{};
};

/// Removes the futures at the front of `pending` for as long as `take` finds them ready.
template <class Futures, class Take>
std::size_t take_ready(Futures& pending, Take take) {
  std::size_t taken = 0;
  for (; !pending.empty() && take(pending.front()); pending.pop_front()) {
    ++taken;
  }
  return taken;
}

/// A contender's running lanes. The loop over a burst is its own, so no task pays a virtual call.
class Pools {
 public:
  Pools() = default;
  Pools(const Pools&) = delete;
  Pools& operator=(const Pools&) = delete;
  virtual ~Pools() = default;

  /// From any thread. It tries again while the lane is full.
  virtual void post(std::size_t lane, Job job) = 0;
  virtual Client client(Call call, std::size_t submitter) = 0;
  /// Returns when all is submitted. Futures are also waited for.
  virtual void submit(const Burst& burst) = 0;
  /// Has lane 0 add one, and waits on a future for the result. Peers use `std::promise`.
  virtual int increment(int value);
  [[nodiscard]] virtual std::size_t lane_of(std::string_view key, std::size_t lanes) const {
    return std::hash<std::string_view>()(key) % lanes;
  }
};

struct Contender {
  std::string name;
  std::unique_ptr<Pools> (*start)(const Layout&);
};

template <class Kind>
Contender contender(const char* name) {
  return {name, [](const Layout& layout) -> std::unique_ptr<Pools> {
            return std::make_unique<Kind>(layout);
          }};
}

Contender ours();
Contender moodycamel_peer();
Contender mutex_peer();
Contender tbb_peer();
Contender asio_peer();
/// One strand for each lane, on a pool of `Layout::shared_workers`. Plain bursts only.
Contender strand_peer();
Contender folly_peer();
Contender taskflow_peer();

/// bulkhead, and then the peers of this build that have one pool for each lane.
std::vector<Contender> contenders();

}  // namespace perf
