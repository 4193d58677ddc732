#pragma once

#include <bulkhead/detail/access.hpp>
#include <bulkhead/detail/future_state.hpp>
#include <bulkhead/future.hpp>

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

namespace bulkhead {
namespace detail {

/// Throws `std::logic_error` if the future is not valid.
template <class R>
JoinPart as_part(const Future<R>& future) {
  return {state_of(future), Access::origin_of(future), &future.admission().lane()};
}

template <class R>
JoinPart part_at(const std::vector<Future<R>>& futures, std::size_t index) {
  return detail::as_part(futures[index]);
}

template <class... R>
JoinPart part_at(const std::tuple<Future<R>...>& futures, std::size_t index) {
  const auto list = [](const Future<R>&... each) {
    return std::array<JoinPart, sizeof...(R)>{detail::as_part(each)...};
  };
  return std::apply(list, futures)[index];
}

/// The record of a joined future. Its result, the parts, is there from the start.
template <class Parts>
struct Joined : ResultState<Parts> {
  Joined() noexcept : ResultState<Parts>(operations) {}

  static Join& join_of(FutureState& state) noexcept { return static_cast<Joined&>(state).join; }
  static JoinPart part_of(FutureState& state, std::size_t index) {
    return detail::part_at(static_cast<Joined&>(state).result.get(), index);
  }

  static const JoinOps operations;
  Join join{};
};

template <class Parts>
constinit const JoinOps Joined<Parts>::operations{
    {nullptr, nullptr, &Joined::destroy_result, lines_of<Joined>, false}, &join_of, &part_of};

template <class Parts>
Future<Parts> join_parts(Parts parts, std::size_t count) {
  JoinPart first{nullptr, {}, &no_admission().lane()};
  for (std::size_t index = 0; index < count; ++index) {
    const JoinPart part = detail::part_at(parts, index);
    first = first.origin.lane == nullptr ? part : first;
  }
  void* memory = allocate_record(lines_of<Joined<Parts>>);
  auto* record = ::new (memory) Joined<Parts>;
  try {
    record->store([&] { return std::move(parts); });
  } catch (...) {
    free_record(memory, lines_of<Joined<Parts>>);
    throw;
  }
  start_join(*record, count);
  return Access::make<Future<Parts>>(Admission(first.lane, Reason::none), record, first.origin);
}

}  // namespace detail

/// A future that is ready when all of `futures` are, and then gives them back in the same order. It
/// never fails: each part has its own result, error or refusal. The parts may be of any lanes and
/// executors. Throws `std::logic_error` if one is not `valid`.
///
/// It holds no thread and no slot. Its callback or coroutine runs where a callback of one of the
/// parts would, and what that throws goes to the `on_error` of the first part's executor. A
/// blocking wait throws `would_deadlock` if a wait for one of the parts would. If it is abandoned,
/// so are the parts, and their failures go to `on_error`.
template <class R>
Future<std::vector<Future<R>>> when_all(std::vector<Future<R>> futures) {
  const std::size_t count = futures.size();
  return detail::join_parts(std::move(futures), count);
}

/// The same for futures of different types.
template <class... R>
Future<std::tuple<Future<R>...>> when_all(Future<R>... futures) {
  return detail::join_parts(std::tuple<Future<R>...>(std::move(futures)...), sizeof...(R));
}

}  // namespace bulkhead
