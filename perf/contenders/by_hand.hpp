#pragma once

#include "contenders/contender.hpp"
#include "contenders/event_loop.hpp"
#include "contenders/limiter.hpp"

#include <deque>
#include <future>
#include <limits>
#include <stdexcept>
#include <utility>

namespace perf {

/// In place of a submitter's number, for a thread that has no producer token.
inline constexpr std::size_t any_thread = std::numeric_limits<std::size_t>::max();

struct NoRuntime {
  explicit NoRuntime(const Layout& /*layout*/) {}
};

/// One `Pool` for each lane, with each feature written as its user would. A `Pool` is made from
/// its worker count and the layout, and has `post(submitter, callable)`. It is given each callable
/// unerased, so that one which needs no `std::function` does not pay for one. A `Runtime` is
/// what the pools share: its destructor waits for their threads, if theirs do not.
template <class Pool, class Runtime = NoRuntime>
class ByHand : public Pools {
 public:
  explicit ByHand(const Layout& layout) : runtime_(layout) {
    for (const int workers : layout.workers) {
      limiters_.push_back(std::make_unique<Limiter>(workers, layout.capacity));
      pools_.push_back(std::make_unique<Pool>(workers, layout));
      permit_lanes_.push_back({&limiters_.back()->queued_permits, pools_.back().get()});
    }
  }

  void post(std::size_t lane, Job job) override { pools_[lane]->post(any_thread, std::move(job)); }

  Client client(Call call, std::size_t submitter) override {
    const auto post = [this, submitter](std::size_t lane, auto task) {
      pools_[lane]->post(submitter, std::move(task));
    };
    switch (call) {
      case Call::post:
        break;
      case Call::key:
        return {[this, post](Request& request) {
          post(Pools::lane_of(request.connection->key, pools_.size()), Serve{&request});
        }};
      case Call::deadline_and_stop:
        return {[post](Request& request) {
          post(request.lane, [&request, stop = request.connection->stop.get_token()] {
            if (!stop.stop_requested() && Clock::now() < request.deadline()) {
              Serve{&request}();
            }
          });
        }};
      case Call::future:
        return client_with_futures(post);
      case Call::async_run: {
        const auto loop = std::make_shared<EventLoop>();
        return {[post, loop](Request& request) {
                  post(request.lane, [&request, home = loop.get()] {
                    Serve{&request}();
                    home->reply();
                  });
                },
                [loop] { return loop->poll(); }};
      }
    }
    return {[post](Request& request) { post(request.lane, Serve{&request}); }};
  }

  void submit(const Burst& burst) override {
    switch (burst.feature) {
      case Feature::plain:
      case Feature::nested:
        return post_each(burst, [](std::size_t, Tick tick) { return Job(tick); });
      case Feature::big_capture:
        return post_each(burst, [](std::size_t, Tick tick) { return BigTick{tick}; });
      case Feature::weight:
        return post_each(burst, [this](std::size_t lane, Tick tick) {
          return [slots = &limiters_[lane]->slots, tick] { slots->run_heavy(tick); };
        });
      case Feature::max_wait:
        return post_each(burst, [](std::size_t, Tick tick) {
          return Expiring{tick, Clock::now() + long_wait};
        });
      case Feature::deadline:
        return post_each(burst, [when = Clock::now() + long_wait](std::size_t, Tick tick) {
          return Expiring{tick, when};
        });
      case Feature::stop_token:
        return post_each(burst, [&](std::size_t, Tick tick) {
          return Stoppable{tick, burst.stop};
        });
      case Feature::key:
        return burst.each([&](std::size_t, std::size_t index, Tick tick) {
          pools_[Pools::lane_of(burst.key(index), burst.lanes)]->post(burst.submitter, Job(tick));
          return true;
        });
      case Feature::future:
        return run_each(burst);
      case Feature::try_post:
        return burst.each([&](std::size_t lane, std::size_t, Tick tick) {
          return post_within(limiters_[lane]->free_slots, *pools_[lane], burst.submitter, tick);
        });
      case Feature::nearly_full:
      case Feature::wait_for_room:
        return post_bounded(burst);
      case Feature::permit:
        return burst.each([&](std::size_t lane, std::size_t, Tick tick) {
          return post_within(limiters_[lane]->permits, *pools_[lane], burst.submitter, tick);
        });
      case Feature::queued_permit:
        return queue_for_permits(burst);
      case Feature::bulk:
        throw std::logic_error("peers have no bulk row");
    }
  }

 private:
  struct Expiring {
    Tick tick;
    Clock::time_point deadline;
    void operator()() const {
      if (Clock::now() < deadline) {
        tick();
      }
    }
  };

  struct Stoppable {
    Tick tick;
    std::stop_token stop;
    void operator()() const {
      if (!stop.stop_requested()) {
        tick();
      }
    }
  };

  struct PermitLane {
    PermitQueue* permits;
    Pool* pool;
  };

  /// Two words, so that a `std::function` holds it without allocating.
  struct Permitted {
    const PermitLane* lane;
    Tick tick;
    void operator()() const {
      tick();
      if (const auto next = lane->permits->release()) {
        lane->pool->post(any_thread, Permitted{lane, *next});
      }
    }
  };

  template <class Post>
  static Client client_with_futures(Post post) {
    struct Pending {
      std::promise<void> promise;
      std::future<void> future = promise.get_future();
    };
    const auto pending = std::make_shared<std::deque<Pending>>();
    const auto take = [](Pending& oldest) {
      const bool ready = oldest.future.wait_for(Nanoseconds()) == std::future_status::ready;
      if (ready) {
        oldest.future.get();
      }
      return ready;
    };
    return {[post, pending](Request& request) {
              post(request.lane, [&request, promise = &pending->emplace_back().promise] {
                Serve{&request}();
                std::promise<void>(std::move(*promise)).set_value();
              });
            },
            [pending, take] { return take_ready(*pending, take); }};
  }

  template <class Make>
  void post_each(const Burst& burst, Make make) {
    burst.each([&](std::size_t lane, std::size_t, Tick tick) {
      pools_[lane]->post(burst.submitter, make(lane, tick));
      return true;
    });
  }

  void run_each(const Burst& burst) {
    std::vector<std::promise<void>> promises;
    std::vector<std::future<void>> futures;
    promises.reserve(burst.tasks);
    futures.reserve(burst.tasks);
    post_each(burst, [&](std::size_t, Tick tick) {
      futures.push_back(promises.emplace_back().get_future());
      return [promise = &promises.back(), tick] {
        tick();
        std::promise<void>(std::move(*promise)).set_value();
      };
    });
    for (auto& future : futures) {
      future.get();
    }
  }

  void post_bounded(const Burst& burst) {
    burst.each([&](std::size_t lane, std::size_t, Tick tick) {
      if constexpr (requires(Pool& pool) { pool.try_post(tick); }) {
        return pools_[lane]->try_post(tick);
      } else {
        return post_within(limiters_[lane]->places, *pools_[lane], burst.submitter, tick);
      }
    });
  }

  static bool post_within(Allowance& allowance, Pool& pool, std::size_t submitter, Tick tick) {
    if (!allowance.try_take()) {
      return false;
    }
    pool.post(submitter, [&allowance, tick] {
      tick();
      allowance.give_back();
    });
    return true;
  }

  void queue_for_permits(const Burst& burst) {
    burst.each([&](std::size_t lane, std::size_t, Tick tick) {
      if (permit_lanes_[lane].permits->acquire(tick)) {
        pools_[lane]->post(burst.submitter, Permitted{&permit_lanes_[lane], tick});
      }
      return true;
    });
  }

  std::vector<std::unique_ptr<Limiter>> limiters_;
  std::vector<PermitLane> permit_lanes_;
  // Last, so that their threads end first: a task uses its limiter after it has been counted.
  Runtime runtime_;
  std::vector<std::unique_ptr<Pool>> pools_;
};

}  // namespace perf
