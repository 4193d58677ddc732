#pragma once

#include "parallel/arena_pool.hpp"
#include "platform/sync.hpp"

#include <bulkhead/options.hpp>

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace bulkhead::detail {

class Worker;

/// Confines the oneTBB algorithms in a worker's tasks, and lets its lane's other workers help.
///
/// A worker runs in a serial arena, of one reserved slot. A loop there stays on the worker's
/// thread, and oneTBB runs enqueued work on a thread of its own.
///
/// A task that may have helpers runs in the worker's parallel arena, and the worker is then their
/// leader. oneTBB's own threads never enter a larger arena whose slots are all reserved, so the
/// helpers run what the task enqueues, and the leader later runs what they left. Each worker has a
/// parallel arena to itself, because in a common one any two tasks would steal each other's work.
///
/// The leader offers a number of seats. A helper takes one, enters the parallel arena and waits for
/// a oneTBB task that never runs, which makes it steal. The leader releases the helper by
/// destroying that task.
class Arena {
 public:
  /// An arena's memory grows with its slots, and each worker may need one.
  static constexpr int largest = 64;
  /// A task that ends sooner gets no help, and so pays for none.
  static constexpr Nanos help_after = 30 * microsecond;

  explicit Arena(const Worker& worker);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  [[nodiscard]] const Worker& worker() const noexcept { return worker_; }
  /// Whose task this worker is helping with, if anyone's.
  [[nodiscard]] const Arena* leader() const noexcept { return leader_; }

  /// Runs `set_up` and then `loop` on this thread, in the serial arena. All oneTBB work of this
  /// worker's tasks gets the floating-point settings that `set_up` leaves. `lane` has the arena of
  /// each own worker of the lane, and may be empty. Throws what those two throw, or if oneTBB has
  /// no memory.
  void run(ArenaPool& pool, std::span<Arena* const> lane, const std::function<void()>& set_up,
           const std::function<void()>& loop);

  // For the leader.
  /// Runs `body`, which must not throw, with `seats` on offer. The helpers get the context that
  /// `hook` captures on this thread. `wait_for_helpers` and `run_leftovers` must follow.
  void run_parallel(int seats, const ContextHook& hook, const std::function<void()>& body) noexcept;
  /// While set, from any thread, the helpers are released and no offer opens.
  void set_disbanded(bool disbanded) noexcept;
  [[nodiscard]] bool has_helpers() const noexcept { return helpers_.load() != 0; }
  /// Until this returns, a helper could still steal from the leader's next task.
  void wait_for_helpers() noexcept;
  /// Runs what parallel tasks enqueued and no helper took. It costs several times as much as an
  /// empty task, so it mostly puts that off if the next task has seats, whose helpers would run it.
  void run_leftovers(int seats_of_next_task) noexcept;

  // For an idle worker.
  /// Whether a worker of its lane has a seat free.
  [[nodiscard]] bool sees_offer() const noexcept;
  /// Takes a seat in an offer that was first seen at least `help_after` ago, if there is one.
  bool take_seat(Nanos time) noexcept;
  /// After `take_seat`. Returns when the leader's task has ended.
  void help() noexcept;

 private:
  class EmptyTask;

  /// | serial: 48 bits | taken: 8 bits | free: 8 bits |
  struct Offer {
    std::uint64_t free : 8;
    std::uint64_t taken : 8;
    std::uint64_t serial : 48;
  };

  bool prepare_to_lead(const ContextHook& hook) noexcept;
  void open_offer(int seats) noexcept;
  void close_offer() noexcept;
  [[nodiscard]] Offer offer() const noexcept;
  bool has_lasting_offer(Nanos time) noexcept;
  bool take_seat_with(Arena& leader) noexcept;
  void release_from(const Arena& leader) noexcept;
  void leave() noexcept;

  const Worker& worker_;
  ArenaPool* pool_ = nullptr;
  std::span<Arena* const> lane_;
  std::unique_ptr<EmptyTask> empty_task_;

  // As a leader. It writes the plain fields only while it has no helpers.
  TbbArena* parallel_ = nullptr;  // Made for its first parallel task.
  TbbArena* detour_ = nullptr;    // See `run_leftovers`.
  const ContextHook* hook_ = nullptr;
  std::any context_;
  int tasks_since_leftovers_ = 0;
  Atomic<std::uint64_t> offer_;
  // Written by idle workers, so that the leader need not read the clock. A race only mistimes help.
  Atomic<std::uint64_t> seen_serial_;
  Atomic<Nanos> seen_at_;
  Atomic<bool> disbanded_;
  Atomic<std::uint32_t> helpers_;  // Threads that may be in the parallel arena, or on their way.

  // As a helper.
  Arena* leader_ = nullptr;
  Atomic<const Arena*> held_by_;  // Who may discard `empty_task_`. The first to clear it does.
};

}  // namespace bulkhead::detail
