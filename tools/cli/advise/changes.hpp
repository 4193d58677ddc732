#pragma once

#include <bulkhead/options.hpp>

#include "advise/advice.hpp"

#include <string>

// Advice as TOML.
namespace bulkhead::cli {

/// The whole configuration, changed and validated. Throws `std::invalid_argument` if `options`
/// lacks a lane that the advice names.
std::string changed_toml(Options options, const Advice& advice);

/// Only the fields to change, for when the configuration is not at hand.
std::string toml_of_changes(const Advice& advice);

}  // namespace bulkhead::cli
