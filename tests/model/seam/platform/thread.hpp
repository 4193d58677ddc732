#pragma once

#include "actor.hpp"
#include "platform/signal_mask.hpp"

#include <optional>
#include <string_view>

namespace bulkhead::detail {

class Thread : model::Actor {
 public:
  Thread(std::string_view /*owner*/, std::string_view /*job*/, std::optional<std::size_t> /*stack*/,
         std::function<void()> body, const SignalMask& /*mask*/ = {})
      : Actor(std::move(body)) {}
};

}  // namespace bulkhead::detail
