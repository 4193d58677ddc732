// The operations that promise when a task runs: strands, priorities, `delay` and `defer`.

#include <limits>
#include <memory>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "mix.hpp"
#include "support/waiting.hpp"

namespace bulkhead::soak {

// All clients share the strands of one key.
void Client::post_to_strands() {
  const std::stop_source stop;
  for (int left = 1 + below(16); left > 0; --left) {
    const int strand = below(Site::strands);
    TaskOptions options = below(4) == 0 ? any_options(stop) : TaskOptions{.priority = below(3)};
    options.strand = strand;
    options.delay.reset();  // A delayed task joins its strand later.
    const auto task = [&is_in_strand = site_.is_in_strand[strand], &next = next_in_strand_[strand],
                       yields = below(8) == 0](Job& job) {
      const std::uint64_t number = job();
      if (std::exchange(is_in_strand, true) || std::exchange(next, number + 1) > number) {
        fail("task " + std::to_string(number) + " ran out of its strand's order");
      }
      if (yields) {
        std::this_thread::yield();
      }
      is_in_strand = false;
    };
    count(site_.tenants.post(
        "strands", [task, job = Job{ledger.issue()}]() mutable { task(job); }, options));
  }
  if (below(4) == 0) {
    stop.request_stop();
  }
}

// The tasks queue while an earlier one holds their key's only slot, so all their order is known.
void Client::post_by_priority() {
  std::vector<Job> jobs;
  for (int left = 2 + below(8); left > 0; --left) {
    jobs.push_back({ledger.issue()});
  }
  const test::Gate gate;
  Job first{ledger.issue()};
  const std::uint64_t first_number = first.ticket.number();
  Future<std::uint64_t> holder =
      site_.ordered.run(own_key_, [job = std::move(first), wait = gate.task()]() mutable {
        wait();
        return job();
      });
  if (!test::eventually([&] { return gate.arrivals() > 0 || holder.ready(); })) {
    fail("lost or hung: task " + std::to_string(first_number) + " never started");
  }
  if (gate.arrivals() == 0) {
    refused += jobs.size();
    jobs.clear();
  }

  using Rank = std::pair<int, std::uint64_t>;  // Lower runs first.
  const auto last = std::make_shared<Rank>(std::numeric_limits<int>::min(), 0);
  for (Job& each : jobs) {
    const int priority = below(5) - 2;
    count(site_.ordered.post(own_key_,
                             [last, priority, job = std::move(each)]() mutable {
                               const Rank rank(-priority, job());
                               if (std::exchange(*last, rank) > rank) {
                                 fail("task " + std::to_string(rank.second) +
                                      " ran out of its priority's order");
                               }
                             },
                             {.priority = priority}));
  }
  gate.open();
  collect(std::move(holder), first_number);
}

void Client::post_delayed() {
  const Lane lane = below(8) == 0 ? site_.guest_lane() : any_lane();
  const std::stop_source stop;
  for (int left = 1 + below(8); left > 0; --left) {
    const Duration delay = a_short_time();
    count(
        lane.post(below(4),
                  [due = test::Clock::now() + delay, job = Job{ledger.issue()}]() mutable {
                    if (const std::uint64_t number = job(); test::Clock::now() < due) {
                      fail("task " + std::to_string(number) + " ran before its delay was over");
                    }
                  },
                  {.stop = below(2) == 0 ? stop.get_token() : std::stop_token(), .delay = delay}));
  }
  if (below(2) == 0) {
    stop.request_stop();
  }
}

void Client::defer() {
  const bool is_guest = below(4) == 0;
  const Lane lane = is_guest ? site_.guest_lane() : any_lane();
  for (int left = 1 + below(16); left > 0; --left) {
    if (site_.deferred.fetch_add(1) >= Site::most_deferred) {
      --site_.deferred;
    } else if (lane.defer([&site = site_, job = Job{ledger.issue()}]() mutable {
                 job();
                 --site.deferred;
               })) {
      ++accepted_;
    } else if (is_guest) {  // It has ended.
      --site_.deferred;
      ++refused;
    } else {
      fail("lane " + lane.name() + " refused a deferred task");
    }
  }
}

}  // namespace bulkhead::soak
