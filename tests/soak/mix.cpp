#include "mix.hpp"

#include <array>
#include <stop_token>
#include <thread>

#include "support/waiting.hpp"

namespace bulkhead::soak {
namespace {

using namespace std::chrono_literals;

struct Thrown {};

Options lasting_options() {
  return {.name = "soak",
          .partitions = 2,
          .each = {.max_concurrency = 2, .queue_capacity = 5000},
          .lanes = {{.name = "serial", .queue_capacity = 5000},
                    {.name = "wide",
                     .max_concurrency = 4,
                     .queue_capacity = 5000,
                     .spare_workers = 1,
                     .workers = 3},
                    {.name = "borrowing",
                     .max_concurrency = 2,
                     .queue_capacity = 5000,
                     .keys = {"0"},
                     .workers = 0},
                    {.name = "tiny", .max_concurrency = 2, .queue_capacity = 1},
                    {.name = "tenants",
                     .max_concurrency = 4,
                     .queue_capacity = 500,
                     .workers = 3,
                     .fair = true},
                    {.name = "ordered",
                     .max_concurrency = 3,
                     .queue_capacity = 100,
                     .per_key = {.max_concurrency = 1}},
                    {.name = "witness", .queue_capacity = 5000}},
          .shared_workers = 2};
}

Limits first_limits(std::size_t lane) {
  const Options options = lasting_options();
  const auto partitions = static_cast<std::size_t>(*options.partitions);
  const LaneOptions& each = lane < partitions ? options.each : options.lanes[lane - partitions];
  return {each.max_concurrency, each.queue_capacity};
}

Options heard_by(Site& site, Options options) {
  options.on_error = [&site](const Failure& failure) {
    constexpr int calls_per_stall = 512;
    static thread_local int calls = 0;
    site.hear(failure.reason);
    if (++calls % calls_per_stall == 0) {
      std::this_thread::sleep_for(3ms);  // Long enough for a relief thread to start.
    }
  };
  return options;
}

}  // namespace

Site::Site()
    : executor(heard_by(*this, lasting_options())),
      serial(executor.lane("serial")),
      tenants(executor.lane("tenants")),
      ordered(executor.lane("ordered")),
      witness(executor.lane("witness")),
      guest_(make_guest()) {
  for (std::size_t index = 0; index < witness.index(); ++index) {
    lanes.push_back(executor.lane(index));
  }
}

void Site::hear(Reason reason) {
  (reason == Reason::threw || reason == Reason::timed_out ? failed : dropped)
      .fetch_add(1, std::memory_order_relaxed);
}

void Site::check(Future<std::uint64_t> ready, std::uint64_t expected) {
  try {
    if (ready.get() != expected) {
      fail("task " + std::to_string(expected) + " got another's result");
    }
  } catch (const Error& error) {
    hear(error.reason());
  }
}

std::unique_ptr<Executor> Site::make_guest() {
  return std::make_unique<Executor>(
      heard_by(*this, {.name = "guest", .partitions = 1, .each = {.max_concurrency = 2}}));
}

Lane Site::guest_lane() {
  const std::lock_guard lock(guest_mutex_);
  return guest_->lane(0);
}

void Site::replace_guest(unsigned way) {
  std::unique_ptr<Executor> other = make_guest();
  {
    const std::lock_guard lock(guest_mutex_);
    guest_.swap(other);
  }
  if (way == 0) {
    other->shutdown();
  } else if (way == 1) {
    other->shutdown(20us);
  } else if (way == 2) {
    other->dispose();
  }
}

void Site::settle() {
  guest_->drain();
  executor.drain();
  if (deferred != 0) {
    fail("lost: a deferred task never ran");
  }
  executor.reconfigure(lasting_options());
  for (const LaneStats& lane : executor.stats().lanes) {
    if (lane.accepted != lane.completed + lane.failed + lane.dropped ||
        lane.active + lane.pending != 0) {
      fail("the counters of lane " + lane.name + " do not add up");
    }
  }
  for (const Lane& lane : lanes) {
    const test::Gate gate;
    int room = lane.max_concurrency() + lane.queue_capacity();
    while (room >= 0 && lane.post(room, gate.task())) {  // A key each, for fair lanes.
      --room;
    }
    if (room != 0) {
      fail("lane " + lane.name() + " no longer fills to its exact bound");
    }
  }
  executor.drain();
}

std::uint64_t Client::act() {
  accepted_ = 0;
  const int draw = below(100);
  if (draw < 15) {
    post_burst(any_lane(), below(2) == 0);
  } else if (draw < 30) {
    post_burst(site_.executor, below(4) != 0);
  } else if (draw < 35) {
    post_in_order();
  } else if (draw < 40) {
    post_in_bulk();
  } else if (draw < 44) {
    post_to_strands();
  } else if (draw < 45) {
    post_by_priority();
  } else if (draw < 47) {
    post_delayed();
  } else if (draw < 50) {
    defer();
  } else if (draw < 65) {
    submit_with_options(any_lane());
  } else if (draw < 72) {
    submit_with_options(site_.guest_lane());
  } else if (draw < 82) {
    hold_permits();
  } else if (draw < 92) {
    control();
  } else if (draw < 93) {
    block_a_lane();
  } else {
    observe();
  }
  return accepted_;
}

bool Client::count(const Admission& admission) {
  ++(admission ? accepted_ : refused);
  return static_cast<bool>(admission);
}

void Client::post_burst(const Submitter& target, bool keyed) {
  for (int left = 1 + below(longest_burst_); left > 0; --left) {
    if (!count(keyed ? target.post(left / 64, Job{ledger.issue()})
                     : target.post(Job{ledger.issue()}))) {
      std::this_thread::yield();
      left /= 2;
    }
  }
}

void Client::post_in_order() {
  const auto next = [this] {
    return [this, job = Job{ledger.issue()}]() mutable {
      const std::uint64_t number = job();
      if (std::exchange(next_in_order_, number + 1) > number) {
        fail("task " + std::to_string(number) + " ran out of order");
      }
    };
  };
  for (int left = 1 + below(longest_burst_); left > 0 && count(site_.serial.post(next())); --left) {
  }
}

void Client::post_in_bulk() {
  std::vector<Job> jobs;
  for (int left = below(64); left > 0; --left) {
    jobs.push_back({ledger.issue()});
  }
  const std::size_t accepted = any_lane().post_bulk(jobs);
  accepted_ += accepted;
  refused += jobs.size() - accepted;
}

TaskOptions Client::any_options(const std::stop_source& stop) {
  TaskOptions options{.weight = below(3) == 0 ? 1 + below(4) : 1};
  options.stop = below(2) == 0 ? stop.get_token() : std::stop_token();
  for (auto* limit : {&options.max_wait, &options.timeout, &options.wait_for_room}) {
    if (below(5) == 0) {
      *limit = a_short_time();
    }
  }
  if (below(8) == 0) {
    options.deadline = test::Clock::now() + std::chrono::microseconds(below(1000));
  }
  if (below(16) == 0) {
    options.delay = a_short_time();
  }
  if (below(16) == 0) {
    options.strand = below(Site::strands);
  }
  options.priority = below(16) == 0 ? below(3) : 0;
  options.bytes = below(4) == 0 ? below(1000) : 0;
  options.label = below(4) == 0 ? "soak" : nullptr;
  options.join = below(4) == 0;
  return options;
}

void Client::submit_with_options(const Lane& lane) {
  std::stop_source stop;
  for (int left = 1 + below(8); left > 0; --left) {
    submit_one(lane, any_options(stop));
  }
  if (below(2) == 0) {
    stop.request_stop();
  }
}

void Client::submit_one(const Lane& lane, const TaskOptions& options) {
  Job job{ledger.issue()};
  const std::uint64_t number = job.ticket.number();
  const int key = below(4);
  switch (below(8)) {
    case 0:
      count(lane.post(key, std::move(job), options));
      break;
    case 1:
      count(lane.try_post(key, std::move(job), options));
      break;
    case 2:
      count(lane.post([job = std::move(job)]() mutable { job(), throw Thrown(); }, options));
      break;
    case 3:
      count(lane.post(
          key,
          [job = std::move(job),
           length = std::chrono::microseconds(below(80))](const std::stop_token& stop) mutable {
            job();
            test::spin_for(stop.stop_requested() ? 0us : length);
          },
          options));
      break;
    case 4:
      post_with_follow_up(lane, std::move(job), options);
      break;
    case 5:
      if (auto future = lane.try_run(std::move(job), options)) {
        collect(std::move(*future), number);
      } else {
        ++refused;
      }
      break;
    default:
      collect(lane.run(key, std::move(job), options), number);
  }
}

// The first task is too large for a record, and the second is submitted from a worker.
void Client::post_with_follow_up(const Lane& lane, Job job, const TaskOptions& options) {
  struct FollowUp {
    FollowUp(Site& owner, Ticket ticket) : site(&owner), job{std::move(ticket)} {}
    FollowUp(FollowUp&& other) noexcept
        : site(std::exchange(other.site, nullptr)), job(std::move(other.job)) {}
    ~FollowUp() {
      if (site != nullptr) {
        site->follow_ups_not_made.fetch_add(1, std::memory_order_relaxed);
      }
    }

    Site* site;
    Job job;
    std::array<char, 400> ballast{};
  };
  count(lane.post(
      [job = std::move(job), &next = any_lane(),
       follow_up = FollowUp(site_, ledger.issue())]() mutable {
        job();
        if (next.post(std::move(follow_up.job))) {
          follow_up.site = nullptr;
        }
      },
      options));
}

void Client::collect(Future<std::uint64_t> future, std::uint64_t expected) {
  if (!count(future.admission())) {
    return;
  }
  const auto check = [&site = site_, expected](Future<std::uint64_t> ready) {
    site.check(std::move(ready), expected);
  };
  const int way = below(8);
  if (way == 0 || (way == 1 && future.wait_for(a_short_time()))) {
    check(std::move(future));
  } else if (way < 6) {
    future.on_done(check);
  }
}

void Client::hold_permits() {
  const Lane lane = below(4) == 0 ? site_.guest_lane() : any_lane();
  std::stop_source stop;
  if (const auto permit = lane.try_acquire(below(4), any_options(stop))) {
    count(lane.post(Job{ledger.issue()}));
    std::this_thread::yield();
  }
  // In the ledger, a permit runs when it is granted.
  Future<Permit> future = lane.acquire(below(4), any_options(stop));
  if (count(future.admission())) {
    future.on_done([&site = site_, job = Job{ledger.issue()}](Future<Permit> ready) mutable {
      try {
        const Permit permit = ready.get();
        job();
      } catch (const Error& error) {
        site.hear(error.reason());
      }
    });
  } else {
    ledger.issue();
  }
  if (below(4) == 0) {
    stop.request_stop();
  }
}

void Client::control() {
  const Lane& lane = any_lane();
  const int draw = below(32);
  if (draw < 3) {
    reconfigure();
  } else if (draw < 12) {
    const Limits most = first_limits(lane.index());
    lane.set_limits(
        below(4) != 0 ? most
                      : Limits{1 + below(*most.max_concurrency), below(*most.queue_capacity + 1)});
  } else if (draw < 20) {
    lane.pause();
    count(lane.post(Job{ledger.issue()}));
    lane.resume();
  } else if (draw < 28) {
    lane.close();
    count(lane.post(Job{ledger.issue()}));
    lane.open();
  } else if (draw < 29) {
    site_.executor.reset();
  } else {
    site_.replace_guest(below(4));
  }
}

// Half the time it goes back to the first options, so that the plain paths keep their share.
void Client::reconfigure() {
  Options options = lasting_options();
  const auto vary = [this](LaneOptions& lane) {
    const auto now_and_then = [this]<class T>(T value) {
      return below(4) == 0 ? std::optional(value) : std::nullopt;
    };
    lane.max_concurrency = 1 + below(lane.max_concurrency);
    lane.queue_capacity = below(lane.queue_capacity + 1);
    lane.share = 1 + below(4);
    lane.fair = lane.fair || below(2) == 0;
    lane.per_key.queue_capacity = now_and_then(below(20));
    lane.max_wait = now_and_then(Duration(1us + a_short_time()));
    lane.target_wait = now_and_then(Duration(1us + a_short_time()));
    lane.min_concurrency = now_and_then(1);
    lane.max_bytes = now_and_then(std::size_t{2000});
  };
  if (below(2) == 0) {
    vary(options.each);
    vary(options.lanes[below(static_cast<int>(options.lanes.size()) - 1)]);  // Never the witness.
  }
  site_.executor.reconfigure(options);
}

void Client::observe() {
  const Lane& lane = any_lane();
  const Limits most = first_limits(lane.index());
  // A spare stands beside a task that overran, and new limits may make an accepted task pending.
  if (lane.active() > static_cast<std::size_t>(*most.max_concurrency) + 1 ||
      lane.pending() > static_cast<std::size_t>(*most.max_concurrency) + *most.queue_capacity +
                           Site::most_deferred) {
    fail("a gauge of lane " + lane.name() + " is above its limit");
  }
  switch (below(8)) {
    case 0:
      static_cast<void>(site_.executor.stats());
      break;
    case 1:
      static_cast<void>(all_stats());
      break;
    case 2:
      site_.executor.drain_for(a_short_time());
      break;
    case 3:
      site_.guest_lane().drain();
      break;
    case 4:
      static_cast<void>(site_.executor.running());
      static_cast<void>(lane.keys());
      break;
    default:
      static_cast<void>(lane.hot_keys());
      static_cast<void>(lane.retry_after());
  }
}

}  // namespace bulkhead::soak
