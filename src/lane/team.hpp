#pragma once

#include "platform/sync.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace bulkhead::detail {

struct Worker;

/// A worker's `tbb::task_arena`, and the way that its lane's other workers join it.
///
/// All the arena's slots are reserved, so oneTBB's own threads never enter. Each worker has an
/// arena to itself, because in a common one any two tasks that wait would steal each other's work.
///
/// A weighted task makes an offer of seats. A helper takes one, enters the arena and waits on a
/// task that never runs, which makes it steal; the leader lets it go by destroying that task.
class Team {
 public:
  /// An arena's memory grows with its slots, and each worker has one.
  static constexpr int largest = 64;
  /// A task that ends sooner gets no help, and so pays for none.
  static constexpr Nanos help_after = 30 * microsecond;

  explicit Team(const Worker& worker);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] const Worker& worker() const noexcept { return worker_; }
  /// Whose task this worker is helping with, if anyone's.
  [[nodiscard]] const Team* leader() const noexcept { return leader_; }

  /// Runs `body` on this thread, inside the arena. `lane` has the team of each own worker of the
  /// lane, and may be empty. Throws if oneTBB cannot set the arena up.
  void live(std::span<Team* const> lane, const std::function<void()>& body);

  // For the leader.
  void open(int seats) noexcept;
  void close() noexcept;
  /// While set, from any thread, the helpers are let go and no offer opens.
  void set_disbanded(bool disbanded) noexcept;
  [[nodiscard]] bool has_helpers() const noexcept { return helpers_.load() != 0; }
  /// Until then a helper could still steal from the leader's next task.
  void wait_for_helpers() noexcept;

  // For an idle worker.
  /// Whether a worker of its lane has a seat free.
  [[nodiscard]] bool sees_offer() const noexcept;
  /// Takes a seat in an offer that was first seen at least `help_after` ago, if there is one.
  bool take_seat(Nanos time) noexcept;
  /// After `take_seat`. Returns when the leader's task has ended.
  void help() noexcept;

 private:
  struct Arena;

  /// | serial: 48 bits | taken: 8 bits | free: 8 bits |
  struct Offer {
    std::uint64_t free : 8;
    std::uint64_t taken : 8;
    std::uint64_t serial : 48;
  };

  [[nodiscard]] Offer offer() const noexcept;
  bool is_ripe(Nanos time) noexcept;
  bool take_seat_with(Team& leader) noexcept;
  void let_go_of(const Team& leader) noexcept;
  void leave() noexcept;

  const Worker& worker_;
  std::unique_ptr<Arena> arena_;
  std::span<Team* const> lane_;
  Atomic<std::uint64_t> offer_;
  // Written by idle workers, so that the leader need not read the clock. A race only mistimes help.
  Atomic<std::uint64_t> seen_serial_;
  Atomic<Nanos> seen_at_;
  Atomic<bool> disbanded_;
  Atomic<std::uint32_t> helpers_;  // Threads that may be in this arena, or on their way.
  Team* leader_ = nullptr;
  Atomic<const Team*> held_by_;  // Who may destroy this helper's task. The first to clear it does.
};

}  // namespace bulkhead::detail
