#pragma once

#include <bulkhead/bulkhead.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "ledger.hpp"

namespace bulkhead::soak {

struct Job {
  std::uint64_t operator()() {
    ticket.note_run();
    return ticket.number();
  }

  Ticket ticket;
};

/// What all the clients use: one executor that lasts, and a guest that is ended and made anew.
class Site {
 public:
  static constexpr int strands = 4;
  /// Nothing else bounds the tasks that `defer` adds to a lane.
  static constexpr int most_deferred = 64;

  Site();

  /// Tells of a task that was accepted and then failed or was dropped.
  void hear(Reason reason);
  /// Checks a task's result, or hears how it ended without one.
  void check(Future<std::uint64_t> ready, std::uint64_t expected);

  Lane guest_lane();
  /// Ends the guest, while others may be submitting to it, in one of four ways.
  void replace_guest(unsigned way);

  /// With every client at rest: ends all work, and checks that each lane is as good as new.
  void settle();

  std::atomic<std::uint64_t> dropped = 0;
  std::atomic<std::uint64_t> failed = 0;
  std::atomic<std::uint64_t> follow_ups_not_made = 0;
  std::atomic<int> deferred = 0;             ///< Tasks from `defer` that have yet to run.
  std::array<bool, strands> is_in_strand{};  ///< Not atomic: only that strand's tasks touch each.
  Executor executor;
  std::vector<Lane> lanes;
  Lane serial;   ///< Its one slot never changes.
  Lane tenants;  ///< It is always fair.
  Lane ordered;  ///< It always runs each key's tasks one at a time.
  Lane witness;  ///< It is not among `lanes`, so its user code never blocks.

 private:
  std::unique_ptr<Executor> make_guest();

  std::mutex guest_mutex_;
  std::unique_ptr<Executor> guest_;
};

/// One thread's seeded stream of operations.
class alignas(128) Client {
 public:
  Client(Site& site, std::seed_seq& seed, std::uint64_t index, int longest_burst)
      : site_(site),
        random_(seed),
        own_key_("client " + std::to_string(index)),
        longest_burst_(longest_burst) {}

  /// Makes one operation, and says how many of its tasks were accepted.
  std::uint64_t act();

  Ledger ledger;
  std::uint64_t refused = 0;

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  const Lane& any_lane() { return site_.lanes[random_() % site_.lanes.size()]; }
  Duration a_short_time() { return std::chrono::microseconds(below(300)); }
  TaskOptions any_options(const std::stop_source& stop);
  bool count(const Admission& admission);
  void collect(Future<std::uint64_t> future, std::uint64_t expected);

  void post_burst(const Submitter& target, bool keyed);
  void post_in_order();
  void post_in_bulk();
  void submit_with_options(const Lane& lane);
  void submit_one(const Lane& lane, const TaskOptions& options);
  void post_with_follow_up(const Lane& lane, Job job, const TaskOptions& options);
  void hold_permits();
  void control();
  void observe();
  void block_a_lane();
  void reconfigure();
  void post_to_strands();
  void post_by_priority();
  void post_delayed();
  void defer();

  Site& site_;
  std::mt19937 random_;
  std::string own_key_;
  int longest_burst_;
  std::uint64_t accepted_ = 0;
  alignas(128) std::uint64_t next_in_order_ = 0;  // Only the serial lane's tasks touch it.
  std::array<std::uint64_t, Site::strands> next_in_strand_{};  // Each only by that strand's tasks.
};

}  // namespace bulkhead::soak
