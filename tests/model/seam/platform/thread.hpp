#pragma once

#include "actor.hpp"
#include "platform/signal_mask.hpp"

#include <optional>
#include <string_view>

namespace bulkhead::detail {

inline std::size_t default_stack_size() noexcept { return 0; }

class Thread : model::Actor {
 public:
  Thread(std::string_view /*owner*/, std::string_view /*job*/, std::optional<std::size_t> /*stack*/,
         std::function<void()> body, const SignalMask& /*mask*/ = {})
      : Actor(std::move(body)) {}
};

}  // namespace bulkhead::detail
