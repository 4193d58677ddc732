#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/lane.hpp>

#include <memory>

// What an I/O library's executor needs from the core, which itself knows no such library.
namespace bulkhead::detail {

/// An event loop for timers and sockets, which lives as long as an executor and has one thread.
class IoLoop {
 public:
  using Factory = std::shared_ptr<IoLoop> (*)();

  IoLoop() = default;
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  virtual ~IoLoop() = default;

  /// Called once. After `stop` it destroys the handlers that are left, and returns.
  virtual void run_until_stopped() noexcept = 0;
  virtual void request_stop() noexcept = 0;
};

/// The loop of the lane's executor that `make` made. The first call makes it and starts its thread,
/// or throws `std::system_error`.
BULKHEAD_API IoLoop& io_loop_of(LaneState& lane, IoLoop::Factory make);

/// Unlike a `Lane`, it is as small as a `std::shared_ptr` and can be moved.
BULKHEAD_API std::shared_ptr<LaneState> share_state(const Lane& lane) noexcept;
BULKHEAD_API Lane handle_of(LaneState& lane) noexcept;

/// Whether the caller is the body of one of the lane's tasks. A callback holds no slot.
BULKHEAD_API bool holds_slot_of(const LaneState& lane) noexcept;

/// `drain` waits until each `begin_tracked_work` has had its `end_tracked_work`.
BULKHEAD_API void begin_tracked_work(LaneState& lane) noexcept;
BULKHEAD_API void end_tracked_work(LaneState& lane) noexcept;

}  // namespace bulkhead::detail
