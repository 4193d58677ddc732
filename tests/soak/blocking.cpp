// User code that blocks in one lane, until its client has seen that another lane is still served.

#include <atomic>
#include <memory>
#include <stop_token>
#include <thread>

#include "mix.hpp"
#include "support/waiting.hpp"

namespace bulkhead::soak {
namespace {

using namespace std::chrono_literals;

/// Waits at a gate when it is destroyed, except on the thread that made it and must open the gate.
class Blocker {
 public:
  Blocker(const test::Gate& gate, std::atomic<bool>& was_reached)
      : wait_(gate.task()), was_reached_(was_reached) {}
  Blocker(const Blocker&) = delete;
  Blocker& operator=(const Blocker&) = delete;
  ~Blocker() {
    was_reached_ = true;
    if (std::this_thread::get_id() != maker_) {
      wait_();
    }
  }

 private:
  test::Gate::Task wait_;
  std::atomic<bool>& was_reached_;
  std::thread::id maker_ = std::this_thread::get_id();
};

// The witness's tasks are in no ledger, so `on_error` must not hear of them.
void ignore_outcome(Future<void> ended) {
  try {
    ended.get();
  } catch (const Error&) {  // It has timed out, or another client has reset it.
  }
}

// The task ends only if its token is stopped, and its callback needs a callback thread.
void expect_service(const Lane& witness) {
  auto capture = std::make_shared<int>();
  const std::weak_ptr<int> watcher = capture;
  witness
      .run(
          [capture](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
              std::this_thread::sleep_for(50us);
            }
          },
          {.timeout = 100us})
      .on_done([capture](Future<void> ended) { ignore_outcome(std::move(ended)); });
  capture.reset();
  if (!test::eventually([&] { return watcher.expired(); })) {
    fail("one lane's blocked user code held up another lane");
  }
}

}  // namespace

void Client::block_a_lane() {
  const Lane& lane = any_lane();
  const test::Gate gate;
  std::atomic<bool> was_reached = false;
  auto blocker = std::make_unique<Blocker>(gate, was_reached);
  std::stop_source stop;
  const TaskOptions options = any_options(stop);
  Job job{ledger.issue()};
  const std::uint64_t number = job.ticket.number();

  if (const int way = below(3); way == 0) {  // In a capture's destructor.
    count(lane.post([job = std::move(job), blocker = std::move(blocker)]() mutable { job(); },
                    options));
  } else if (way == 1) {  // In a stop callback, if the token is stopped in time.
    count(lane.post(
        [job = std::move(job), blocker = std::move(blocker)](const std::stop_token& token) mutable {
          job();
          const std::stop_callback callback(token, [&] { blocker.reset(); });
          std::this_thread::sleep_for(300us);
        },
        options));
  } else if (Future<std::uint64_t> future = lane.run(std::move(job), options);
             count(future.admission())) {
    future.on_done(
        [&site = site_, number, blocker = std::move(blocker)](Future<std::uint64_t> ready) mutable {
          blocker.reset();
          site.check(std::move(ready), number);
        });
  }
  blocker = nullptr;

  if (options.stop.stop_possible() && below(2) == 0) {
    site_.witness.run([stop]() mutable { stop.request_stop(); }).on_done(ignore_outcome);
  }
  if (!test::eventually([&] { return was_reached.load(); })) {
    fail("lost or hung: task " + std::to_string(number) + " never ended");
  }
  expect_service(site_.witness);
}

}  // namespace bulkhead::soak
