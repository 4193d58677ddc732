#pragma once

#include <bulkhead/detail/asio_library.hpp>

#include <concepts>
#include <exception>
#include <type_traits>
#include <utility>

// Lets `cancel_after` and `cancel_at` make their own timer for this library's operations.
//
// Asio asks the initiation for the timer's executor, before the initiation has seen the handler. A
// lane has no executor to give. The system pool's will not do: its timer would outlive the
// handler's context, and then post to it. So the two initiations that make a timer are specialized,
// to take the executor from the handler.
namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {

/// A base of this library's initiations, and so of those that other tokens wrap around them.
struct InitiationTag {};

#ifdef BULKHEAD_ASIO_HAS_TIMEOUTS

template <class Initiation>
concept LacksExecutor = std::derived_from<Initiation, InitiationTag> &&
                        !requires { typename Initiation::executor_type; };

template <class Initiation, class AsioExecutor>
struct WithExecutor : Initiation {
  using executor_type = AsioExecutor;  // NOLINT(readability-identifier-naming)
  [[nodiscard]] AsioExecutor get_executor() const noexcept { return executor; }

  AsioExecutor executor;
};

template <class T>
concept IsExecutor = net::execution::is_executor<std::decay_t<T>>::value;

template <class First, class... Rest>
auto last_executor(const First& first, const Rest&... rest) {
  if constexpr ((IsExecutor<Rest> || ...)) {
    return last_executor(rest...);
  } else {
    return first;
  }
}

/// `Timed` is Asio's own initiation, and `Rest` are its other template arguments.
template <template <class...> class Timed, class Initiation, class... Rest>
class TimedInitiation : public Initiation {
 public:
  explicit TimedInitiation(Initiation inner) : Initiation(std::move(inner)) {}

  template <class Handler, class... Arguments>
  void operator()(Handler&& handler, Arguments&&... arguments) && {
    const auto start_on = [&]<class AsioExecutor>(const AsioExecutor& executor, auto&& bound) {
      using Inner = WithExecutor<Initiation, AsioExecutor>;
      Timed<Inner, Rest...>(Inner{std::move(static_cast<Initiation&>(*this)), executor})(
          std::forward<decltype(bound)>(bound), std::forward<Arguments>(arguments)...);
    };
    if constexpr ((IsExecutor<Arguments> || ...)) {
      // A `bind_executor` around the timed token passes its executor here, and binds it later.
      const auto executor = last_executor(arguments...);
      start_on(executor, net::bind_executor(executor, std::forward<Handler>(handler)));
    } else if constexpr (std::is_same_v<ExecutorOf<std::decay_t<Handler>>, net::system_executor>) {
      // Asio shares state without a lock between the start, the timer and the completion. So they
      // need a strand on the system pool. Dispatching to a new one calls the function at once.
      const auto strand = net::make_strand(net::system_executor());
      std::exception_ptr thrown;
      net::dispatch(strand, [&] {
        try {
          start_on(strand, net::bind_executor(strand, std::forward<Handler>(handler)));
        } catch (...) {  // The system executor would end the program.
          thrown = std::current_exception();
        }
      });
      if (thrown) {
        std::rethrow_exception(thrown);
      }
    } else {
      start_on(executor_of(handler), std::forward<Handler>(handler));
    }
  }

  template <class... Arguments>
  void operator()(Arguments&&... arguments) const& {
    TimedInitiation copy = *this;
    std::move(copy)(std::forward<Arguments>(arguments)...);
  }
};

#endif

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail

#ifdef BULKHEAD_ASIO_HAS_TIMEOUTS

template <bulkhead::detail::LacksExecutor Initiation, class Clock, class Traits,
          class... Signatures>
struct bulkhead::detail::net::detail::initiate_cancel_after<Initiation, Clock, Traits,
                                                            Signatures...>
    : bulkhead::detail::TimedInitiation<bulkhead::detail::net::detail::initiate_cancel_after,
                                        Initiation, Clock, Traits, Signatures...> {
  using initiate_cancel_after::TimedInitiation::TimedInitiation;
};

template <bulkhead::detail::LacksExecutor Initiation, class Clock, class Traits,
          class... Signatures>
struct bulkhead::detail::net::detail::initiate_cancel_at<Initiation, Clock, Traits, Signatures...>
    : bulkhead::detail::TimedInitiation<bulkhead::detail::net::detail::initiate_cancel_at,
                                        Initiation, Clock, Traits, Signatures...> {
  using initiate_cancel_at::TimedInitiation::TimedInitiation;
};

#endif
