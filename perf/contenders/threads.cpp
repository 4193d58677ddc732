// The peers that are a queue and plain threads.
#include "contenders/by_hand.hpp"

#include <blockingconcurrentqueue.h>

#include <deque>

namespace perf {
namespace {

/// Consumer tokens, a producer token for each submitter, and blocks allocated beforehand.
class alignas(64) MoodycamelPool {
 public:
  MoodycamelPool(int workers, const Layout& layout)
      : queue_(layout.capacity, layout.submitters, 1) {
    tokens_.reserve(layout.submitters);
    for (int i = 0; i < layout.submitters; ++i) {
      tokens_.emplace_back(queue_);
    }
    for (int i = 0; i < workers; ++i) {
      threads_.emplace_back([this] { work(); });
    }
  }

  ~MoodycamelPool() {
    for (std::size_t i = 0; i < threads_.size(); ++i) {
      queue_.enqueue(Job());
    }
  }

  void post(std::size_t submitter, Job job) {
    if (submitter == any_thread) {
      queue_.enqueue(std::move(job));
    } else {
      queue_.enqueue(tokens_[submitter], std::move(job));
    }
  }

 private:
  void work() {
    moodycamel::ConsumerToken token(queue_);
    Job job;
    for (queue_.wait_dequeue(token, job); job; queue_.wait_dequeue(token, job)) {
      job();
    }
  }

  moodycamel::BlockingConcurrentQueue<Job> queue_;
  std::vector<moodycamel::ProducerToken> tokens_;
  std::vector<std::jthread> threads_;
};

/// It notifies after unlocking, and checks its bound under the lock that it takes anyway.
class alignas(64) MutexPool {
 public:
  MutexPool(int workers, const Layout& layout) : capacity_(layout.capacity) {
    for (int i = 0; i < workers; ++i) {
      threads_.emplace_back([this] { work(); });
    }
  }

  ~MutexPool() {
    for (std::size_t i = 0; i < threads_.size(); ++i) {
      post(any_thread, Job());
    }
  }

  void post(std::size_t /*submitter*/, Job job) {
    push(std::move(job), std::numeric_limits<std::size_t>::max());
  }
  bool try_post(Job job) { return push(std::move(job), capacity_); }

 private:
  bool push(Job&& job, std::size_t limit) {
    {
      const std::lock_guard lock(mutex_);
      if (jobs_.size() >= limit) {
        return false;
      }
      jobs_.push_back(std::move(job));
    }
    filled_.notify_one();
    return true;
  }

  Job pop() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !jobs_.empty(); });
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  void work() {
    while (const Job job = pop()) {
      job();
    }
  }

  std::size_t capacity_;
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Job> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace

Contender moodycamel_peer() { return contender<ByHand<MoodycamelPool>>("moodycamel"); }
Contender mutex_peer() { return contender<ByHand<MutexPool>>("mutex"); }

}  // namespace perf
