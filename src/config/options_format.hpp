#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/options.hpp>

#include "config/value.hpp"

namespace bulkhead::config {

/// Reads and validates the options in `root`. A format that extends this one gives its own fields
/// as `more`.
BULKHEAD_API Options read_options(const Value& root, const Fields& more = {});

}  // namespace bulkhead::config
