#pragma once

#include "contenders/contender.hpp"

#include <atomic>
#include <condition_variable>
#include <future>
#include <limits>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace perf {

/// In place of a submitter's number, for a thread that has no producer token.
inline constexpr std::size_t any_thread = std::numeric_limits<std::size_t>::max();

/// What a peer's user keeps beside each pool for weights and bounds.
class alignas(64) Limiter {
 public:
  Limiter(int slots, int places) : free_slots_(slots), free_places_(slots + places) {}

  void run_heavy(Tick tick) {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_slots_ >= heavy_weight; });
    free_slots_ -= heavy_weight;
    lock.unlock();
    tick();
    lock.lock();
    free_slots_ += heavy_weight;
    lock.unlock();
    freed_.notify_one();
  }

  bool take_place() {
    int seen = free_places_.load(std::memory_order_relaxed);
    while (seen > 0 && !free_places_.compare_exchange_weak(seen, seen - 1)) {
    }
    return seen > 0;
  }
  void free_place() { ++free_places_; }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  int free_slots_;
  std::atomic<int> free_places_;
};

/// One `Pool` for each lane, with each feature written as its user would. A `Pool` is made from
/// its worker count and the layout, and has `post(submitter, callable)`. It is given each callable
/// unerased, so that one which needs no `std::function` does not pay for one.
template <class Pool>
class ByHand : public Pools {
 public:
  explicit ByHand(const Layout& layout) {
    for (const int workers : layout.workers) {
      limiters_.push_back(std::make_unique<Limiter>(workers, layout.capacity));
      pools_.push_back(std::make_unique<Pool>(workers, layout));
    }
  }

  void post(std::size_t lane, Job job) override { pools_[lane]->post(any_thread, std::move(job)); }

  void submit(const Burst& burst) override {
    switch (burst.feature) {
      case Feature::plain:
      case Feature::nested:
        return post_each(burst, [](std::size_t, Tick tick) { return Job(tick); });
      case Feature::big_capture:
        return post_each(burst, [](std::size_t, Tick tick) { return BigTick{tick}; });
      case Feature::weight:
        return post_each(burst, [this](std::size_t lane, Tick tick) {
          return [limiter = limiters_[lane].get(), tick] { limiter->run_heavy(tick); };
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
      case Feature::nearly_full:
        return post_bounded(burst);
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
        Limiter* limiter = limiters_[lane].get();
        if (!limiter->take_place()) {
          return false;
        }
        pools_[lane]->post(burst.submitter, [limiter, tick] {
          tick();
          limiter->free_place();
        });
        return true;
      }
    });
  }

  std::vector<std::unique_ptr<Limiter>> limiters_;
  std::vector<std::unique_ptr<Pool>> pools_;  // Last, so that their threads end first.
};

}  // namespace perf
