#pragma once

#include <bulkhead/detail/asio_library.hpp>
#include <bulkhead/detail/io_support.hpp>
#include <bulkhead/lane.hpp>

#include <memory>
#include <type_traits>
#include <utility>

// A lane as an Asio executor. `executor_for` in `<bulkhead/asio.hpp>` says how it behaves.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

/// The execution context of an executor's lanes. Its thread only waits for timers and sockets, and
/// hands their handlers to the lanes.
class LaneContext final : public IoLoop, public net::io_context {
 public:
  static net::execution_context& of(LaneState& lane) {
    return static_cast<LaneContext&>(io_loop_of(lane, &make));
  }

 private:
  static std::shared_ptr<IoLoop> make() { return std::make_shared<LaneContext>(); }

  void run_until_stopped() noexcept override {
    {
      const auto work = net::make_work_guard(get_executor());
      run();
    }
    // A handler that waits for a timer or in a strand owns its lane, and so this context.
    shutdown();
  }
  void request_stop() noexcept override { stop(); }
};

/// Owns a lane, and counts as its outstanding work.
class TrackedLane {
 public:
  explicit TrackedLane(std::shared_ptr<LaneState> lane) noexcept : lane_(std::move(lane)) {
    if (lane_) {
      begin_tracked_work(*lane_);
    }
  }
  TrackedLane(const TrackedLane& other) noexcept : TrackedLane(other.lane_) {}
  TrackedLane(TrackedLane&& other) noexcept = default;
  TrackedLane& operator=(TrackedLane other) noexcept {
    lane_.swap(other.lane_);
    return *this;
  }
  ~TrackedLane() {
    if (lane_) {
      end_tracked_work(*lane_);
    }
  }

  [[nodiscard]] const std::shared_ptr<LaneState>& shared() const noexcept { return lane_; }

 private:
  std::shared_ptr<LaneState> lane_;
};

/// The properties are in the type, so that it fits in `any_io_executor` without an allocation.
template <bool NeverBlocks, bool IsTracked>
class BasicLaneExecutor {
  using Blocking = net::execution::blocking_t;
  using Work = net::execution::outstanding_work_t;

 public:
  explicit BasicLaneExecutor(std::shared_ptr<LaneState> lane) noexcept : lane_(std::move(lane)) {}

  [[nodiscard]] Lane lane() const noexcept { return handle_of(*shared()); }
  [[nodiscard]] bool running_in_this_thread() const noexcept { return holds_slot_of(*shared()); }

  template <class F>
  void execute(F&& fn) const {
    if (!NeverBlocks && running_in_this_thread()) {
      std::decay_t<F> handler(std::forward<F>(fn));
      std::move(handler)();
    } else {
      // As `Lane::defer`. A submission that has its lane needs no executor to route it.
      Submission submission(nullptr, shared().get(), nullptr, nullptr,
                            Submission::Mode::continuation);
      static_cast<void>(
          detail::submit<Posted<std::decay_t<F>, true>>(submission, std::forward<F>(fn)));
    }
  }

  [[nodiscard]] net::execution_context& query(net::execution::context_t /*property*/) const {
    return LaneContext::of(*shared());
  }
  static constexpr Blocking query(Blocking /*property*/) noexcept {
    return NeverBlocks ? Blocking(Blocking::never_t()) : Blocking(Blocking::possibly_t());
  }
  static constexpr Work query(Work /*property*/) noexcept {
    return IsTracked ? Work(Work::tracked_t()) : Work(Work::untracked_t());
  }

  [[nodiscard]] auto require(Blocking::never_t /*property*/) const noexcept {
    return BasicLaneExecutor<true, IsTracked>(shared());
  }
  [[nodiscard]] auto require(Blocking::possibly_t /*property*/) const noexcept {
    return BasicLaneExecutor<false, IsTracked>(shared());
  }
  [[nodiscard]] auto require(Work::tracked_t /*property*/) const noexcept {
    return BasicLaneExecutor<NeverBlocks, true>(shared());
  }
  [[nodiscard]] auto require(Work::untracked_t /*property*/) const noexcept {
    return BasicLaneExecutor<NeverBlocks, false>(shared());
  }

  bool operator==(const BasicLaneExecutor& other) const noexcept {
    return shared() == other.shared();
  }

 private:
  [[nodiscard]] const std::shared_ptr<LaneState>& shared() const noexcept {
    if constexpr (IsTracked) {
      return lane_.shared();
    } else {
      return lane_;
    }
  }

  std::conditional_t<IsTracked, TrackedLane, std::shared_ptr<LaneState>> lane_;
};

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
