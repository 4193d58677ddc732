#include "contenders/contender.hpp"
#include "contenders/event_loop.hpp"

#include <bulkhead/bulkhead.hpp>

#include <deque>
#include <iterator>
#include <optional>
#include <ranges>

namespace perf {
namespace {

/// Every setting is the default but for the sizes.
bulkhead::Options options_for(const Layout& layout) {
  const auto lane_with = [&](int workers) {
    bulkhead::LaneOptions lane{.max_concurrency = workers, .queue_capacity = layout.capacity};
    lane.fair = layout.fair;
    if (layout.shared_workers != 0) {
      lane.workers = 0;
    }
    return lane;
  };
  bulkhead::Options options{.partitions = static_cast<int>(layout.workers.size()),
                            .each = lane_with(layout.workers.front()),
                            .shared_workers = layout.shared_workers};
  if (layout.workers.back() != layout.workers.front() || layout.last_in_background) {
    options.partitions = static_cast<int>(layout.workers.size()) - 1;
    bulkhead::LaneOptions& last = options.lanes.emplace_back(lane_with(layout.workers.back()));
    last.name = "last";
    if (layout.last_in_background) {
      last.cpu = bulkhead::CpuClass::background;
    }
  }
  return options;
}

/// False for a full lane. Any other refusal would be retried for ever.
bool accepted(bulkhead::Admission admission) {
  if (!admission && admission.reason() != bulkhead::Reason::queue_full &&
      admission.reason() != bulkhead::Reason::key_full) [[unlikely]] {
    throw bulkhead::Error(admission);
  }
  return static_cast<bool>(admission);
}

/// Calls `post` until the lane has room.
template <class Post>
void until_accepted(Post post) {
  while (!accepted(post())) {
    std::this_thread::yield();
  }
}

class Lanes : public Pools {
 public:
  explicit Lanes(const Layout& layout) : executor_(options_for(layout)) {
    for (std::size_t lane = 0; lane < executor_.lane_count(); ++lane) {
      lanes_.push_back(executor_.lane(lane));
    }
    if (layout.with_permits) {
      add_permit_lanes(layout);
    }
  }
  ~Lanes() override { executor_.drain(); }

  void post(std::size_t lane, Job job) override {
    until_accepted([&] { return lanes_[lane].post(std::move(job)); });  // A refusal keeps `job`.
  }

  Client client(Call call, std::size_t /*submitter*/) override {
    switch (call) {
      case Call::post:
        break;
      case Call::key:
        return {[this](Request& request) {
          until_accepted([&] { return executor_.post(request.connection->key, Serve{&request}); });
        }};
      case Call::deadline_and_stop:
        return {[this](Request& request) {
          const bulkhead::TaskOptions limits{.stop = request.connection->stop.get_token(),
                                             .deadline = request.deadline()};
          until_accepted([&] { return lanes_[request.lane].post(Serve{&request}, limits); });
        }};
      case Call::future:
        return client_with_futures();
      case Call::async_run: {
        const auto loop = std::make_shared<EventLoop>();
        return {
            [this, loop](Request& request) { loop->async_run(lanes_[request.lane], {&request}); },
            [loop] { return loop->poll(); }};
      }
    }
    return {[this](Request& request) {
      until_accepted([&] { return lanes_[request.lane].post(Serve{&request}); });
    }};
  }

  int increment(int value) override {
    return lanes_.front().run([value] { return value + 1; }).get();
  }

  [[nodiscard]] std::size_t lane_of(std::string_view key, std::size_t /*lanes*/) const override {
    return executor_.lane_for(key).index();
  }

  void submit(const Burst& burst) override {
    switch (burst.feature) {
      case Feature::plain:
      case Feature::nested:
      case Feature::nearly_full:
        return post_each<Job>(burst);
      case Feature::big_capture:
        return post_each<BigTick>(burst);
      case Feature::weight:
        return post_with(burst, {.weight = heavy_weight});
      case Feature::max_wait:
        return post_with(burst, {.max_wait = long_wait});
      case Feature::deadline:
        return post_with(burst, {.deadline = Clock::now() + long_wait});
      case Feature::stop_token:
        return post_with(burst, {.stop = burst.stop});
      case Feature::wait_for_room:
        return post_with(burst, {.wait_for_room = long_wait});
      case Feature::try_post:
        return burst.each([this](std::size_t lane, std::size_t, Tick tick) {
          const bulkhead::Admission admission = lanes_[lane].try_post(Job(tick));
          return admission.reason() != bulkhead::Reason::no_slot && accepted(admission);
        });
      case Feature::key:
        return burst.each([&](std::size_t, std::size_t index, Tick tick) {
          return accepted(executor_.post(burst.key(index), Job(tick)));
        });
      case Feature::future:
        return run_each(burst);
      case Feature::permit:
        return post_with_permits(burst);
      case Feature::queued_permit:
        return queue_for_permits(burst);
      case Feature::bulk:
        return post_in_batches(burst);
    }
  }

 private:
  Client client_with_futures() {
    const auto pending = std::make_shared<std::deque<bulkhead::Future<void>>>();
    const auto take = [](bulkhead::Future<void>& oldest) {
      const bool ready = oldest.ready();
      if (ready) {
        oldest.get();
      }
      return ready;
    };
    return {[this, pending](Request& request) {
              pending->push_back(lanes_[request.lane].run(Serve{&request}));
            },
            [pending, take] { return take_ready(*pending, take); }};
  }

  template <class Task>
  void post_each(const Burst& burst) {
    burst.each([this](std::size_t lane, std::size_t, Tick tick) {
      return accepted(lanes_[lane].post(Task{tick}));
    });
  }

  void post_with(const Burst& burst, const bulkhead::TaskOptions& options) {
    burst.each([&](std::size_t lane, std::size_t, Tick tick) {
      return accepted(lanes_[lane].post(Job(tick), options));
    });
  }

  void run_each(const Burst& burst) {
    std::vector<bulkhead::Future<void>> futures;
    futures.reserve(burst.tasks);
    burst.each([&](std::size_t lane, std::size_t, Tick tick) {
      futures.push_back(lanes_[lane].run(tick));
      return true;
    });
    for (auto& future : futures) {
      future.get();
    }
  }

  /// Permits need no thread, so all these lanes have one between them.
  void add_permit_lanes(const Layout& layout) {
    permit_executor_.emplace(bulkhead::Options{
        .partitions = static_cast<int>(lanes_.size()),
        .each = {.max_concurrency = permit_count, .queue_capacity = layout.capacity, .workers = 0},
        .shared_workers = 1});
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
      permit_lanes_.push_back(permit_executor_->lane(lane));
    }
  }

  bool post_holding(bulkhead::Permit permit, std::size_t lane, Tick tick) {
    return accepted(lanes_[lane].post([permit = std::move(permit), tick] { tick(); }));
  }

  void post_with_permits(const Burst& burst) {
    burst.each([this](std::size_t lane, std::size_t, Tick tick) {
      std::optional<bulkhead::Permit> permit = permit_lanes_[lane].try_acquire();
      return permit && post_holding(std::move(*permit), lane, tick);
    });
  }

  /// The lanes have room for every burst. A refusal would show as a benchmark that hangs.
  void queue_for_permits(const Burst& burst) {
    burst.each([this](std::size_t lane, std::size_t, Tick tick) {
      permit_lanes_[lane].acquire().on_done(
          [this, lane, tick](bulkhead::Future<bulkhead::Permit> granted) {
            post_holding(granted.get(), lane, tick);
          });
      return true;
    });
  }

  /// To the first lane. As in other rows, making each task is timed too, and it is moved in.
  void post_in_batches(const Burst& burst) {
    constexpr std::size_t batch_size = 256;
    std::vector<Job> batch;
    batch.reserve(batch_size);
    burst.each([&](std::size_t, std::size_t index, Tick tick) {
      batch.emplace_back(tick);
      if (batch.size() == batch_size || index + 1 == burst.tasks) {
        std::ranges::subrange rest(std::move_iterator(batch.begin()),
                                   std::move_iterator(batch.end()));
        while (!rest.empty()) {
          rest.advance(static_cast<std::ptrdiff_t>(lanes_.front().post_bulk(rest)));
        }
        batch.clear();
      }
      return true;
    });
  }

  bulkhead::Executor executor_;
  std::vector<bulkhead::Lane> lanes_;
  std::optional<bulkhead::Executor> permit_executor_;
  std::vector<bulkhead::Lane> permit_lanes_;
};

}  // namespace

Contender ours() { return contender<Lanes>("bulkhead"); }

}  // namespace perf
