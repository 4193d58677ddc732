#pragma once

#include <bulkhead/detail/diagnostics.hpp>
#include <bulkhead/detail/submission.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/task_options.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace bulkhead {

/// The submitting calls that `Executor` and `Lane` share. Each has four forms:
/// `(key, fn)`, `(key, fn, options)`, `(fn)` and `(fn, options)`.
///
/// An executor routes by the key, or without one to a partition that has a free slot.
/// A lane takes every task itself, and
/// uses the key for fairness and reports.
///
/// `fn` is a `std::function` or any callable, move-only too, that takes nothing or a
/// `std::stop_token`. The token tells of its timeout, its `stop` and the end of a shutdown's grace.
///
/// All are thread-safe. They never run a task, never throw for overload, and block only for
/// `wait_for_room`. They throw only what copying `fn` or the context hook throws, or `bad_alloc`.
/// What the caller wrote before is visible to the task.
///
/// A refused `fn` still holds its value, though it may have been moved out and back. If that move
/// may throw, it happens only to one that waited for room or lost the race for the last place; a
/// lambda whose captures then throw ends the program.
class BULKHEAD_API Submitter {
  using Mode = detail::Submission::Mode;

 public:
  /// Fire and forget. If the task fails or is dropped, `Options::on_error` is told.
  template <class F>
  [[gnu::always_inline]] Admission post(Key key, F&& fn, const TaskOptions& options = {}) const {
    return post_as(start(&key, options, Mode::may_queue), std::forward<F>(fn));
  }
  template <class F>
  [[gnu::always_inline]] Admission post(F&& fn, const TaskOptions& options = {}) const {
    return post_as(start(nullptr, options, Mode::may_queue), std::forward<F>(fn));
  }

  /// As `post`, but takes a free slot now or says `no_slot`. It never queues.
  template <class F>
  [[gnu::always_inline]] Admission try_post(Key key, F&& fn,
                                            const TaskOptions& options = {}) const {
    return post_as(start(&key, options, Mode::slot_or_nothing), std::forward<F>(fn));
  }
  template <class F>
  [[gnu::always_inline]] Admission try_post(F&& fn, const TaskOptions& options = {}) const {
    return post_as(start(nullptr, options, Mode::slot_or_nothing), std::forward<F>(fn));
  }

  /// A refusal is a future that has already failed.
  template <class F>
  [[gnu::always_inline]] Future<detail::ResultOf<F>> run(Key key, F&& fn,
                                                         const TaskOptions& options = {}) const {
    return run_as(start(&key, options, Mode::may_queue), std::forward<F>(fn));
  }
  template <class F>
  [[gnu::always_inline]] Future<detail::ResultOf<F>> run(F&& fn,
                                                         const TaskOptions& options = {}) const {
    return run_as(start(nullptr, options, Mode::may_queue), std::forward<F>(fn));
  }

  /// As `run`, but never queues. Empty only for `no_slot`.
  template <class F>
  [[nodiscard]] std::optional<Future<detail::ResultOf<F>>> try_run(
      Key key, F&& fn, const TaskOptions& options = {}) const {
    return unless_no_slot(run_as(start(&key, options, Mode::slot_or_nothing), std::forward<F>(fn)));
  }
  template <class F>
  [[nodiscard]] std::optional<Future<detail::ResultOf<F>>> try_run(
      F&& fn, const TaskOptions& options = {}) const {
    return unless_no_slot(
        run_as(start(nullptr, options, Mode::slot_or_nothing), std::forward<F>(fn)));
  }

  /// Posts the callables of a range to one lane, in order and with one wake-up, until one is
  /// refused. Returns how many were accepted; the rest are untouched. It moves them from a
  /// container that is passed with `std::move`, through move iterators, or if they cannot be
  /// copied. Otherwise it copies. The key is read throughout, so it must not view one that is
  /// moved.
  template <class Range>
  [[nodiscard]] std::size_t post_bulk(Key key, Range&& tasks,
                                      const TaskOptions& options = {}) const {
    return post_each(start(&key, options, Mode::may_queue), std::forward<Range>(tasks));
  }
  template <class Range>
    requires(!std::is_convertible_v<Range, Key>)
  [[nodiscard]] std::size_t post_bulk(Range&& tasks, const TaskOptions& options = {}) const {
    return post_each(start(nullptr, options, Mode::may_queue), std::forward<Range>(tasks));
  }

 protected:
  Submitter(std::shared_ptr<detail::Runtime> executor, detail::LaneState* lane) noexcept
      : executor_(std::move(executor)), lane_(lane) {}
  // No moves: a handle that was moved from stays usable.
  Submitter(const Submitter&) = default;
  Submitter& operator=(const Submitter&) = default;
  ~Submitter() = default;

  // Inlined, so that the compiler drops a `{}` that the plain path would never read.
  [[gnu::always_inline]] detail::Submission start(const Key* key, const TaskOptions& options,
                                                  Mode mode) const noexcept {
    return {executor_.get(), lane_, key, detail::are_defaults(options) ? nullptr : &options, mode};
  }

 private:
  friend class Executor;
  friend class Lane;
  friend struct detail::Access;

  std::shared_ptr<detail::Runtime> executor_;
  detail::LaneState* lane_;  // Null in an executor.

  template <bool IsContinuation = false, class Submission, class F>
  [[gnu::always_inline]] static Admission post_as(Submission&& submission, F&& fn) {
    if constexpr (detail::is_task<F>) {
      return detail::submit<detail::Posted<std::decay_t<F>, IsContinuation>>(submission,
                                                                             std::forward<F>(fn));
    } else {
      detail::reject_task<F>();
      return detail::no_admission();
    }
  }

  template <class F>
  static Future<detail::ResultOf<F>> run_as(detail::Submission&& submission, F&& fn) {
    if constexpr (detail::is_task<F>) {
      using Record = detail::Promised<std::decay_t<F>>;
      const Admission admission = detail::submit<Record>(submission, std::forward<F>(fn));
      return detail::Access::make<Future<detail::ResultOf<F>>>(
          admission, admission ? static_cast<Record*>(submission.task) : nullptr,
          detail::Origin{submission.executor, submission.lane});
    } else {
      detail::reject_task<F>();
      return {};
    }
  }

  template <class R>
  static std::optional<Future<R>> unless_no_slot(Future<R> future) {
    if (future.admission().reason() == Reason::no_slot) {
      return std::nullopt;
    }
    return future;
  }

  template <class Range>
  std::size_t post_each(detail::Submission submission, Range&& tasks) const {
    // A container passes its constness on to its items, and a view does not.
    constexpr bool owns_items =
        !std::is_reference_v<Range> && requires(const std::remove_reference_t<Range>& range) {
          requires std::is_const_v<std::remove_reference_t<decltype(*range.begin())>>;
        };
    // The last task may destroy the executor before the wake-up.
    const std::shared_ptr<void> lane_owner = detail::begin_bulk(submission);
    struct WakeAtExit {
      detail::Submission& bulk;
      ~WakeAtExit() { detail::finish_bulk(bulk); }
    } const wake{submission};
    std::size_t accepted = 0;
    if constexpr (detail::is_range<Range>) {
      for (auto&& task : tasks) {
        using F = std::decay_t<decltype(task)>;
        using Passed =
            std::conditional_t<std::is_copy_constructible_v<F> && !owns_items, decltype(task),
                               std::remove_reference_t<decltype(task)> &&>;
        if (!post_as(submission, static_cast<Passed>(task))) {
          break;
        }
        ++accepted;
      }
    } else {
      detail::reject_range<Range>();
    }
    return accepted;
  }
};

}  // namespace bulkhead
