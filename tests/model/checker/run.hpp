#pragma once

#include "checker/explorer.hpp"

#include <string>

namespace bulkhead::model {

/// Runs `scenario` once for each execution that `explorer` asks for. At the first fault it prints
/// what happened and ends the process with status 1.
///
/// `mutation` is empty, or the name of a patch, or "file:function:operation" to make the loads,
/// stores or updates in one function relaxed. Says whether any execution came across it.
bool explore(void (*scenario)(), Explorer& explorer, const std::string& mutation);

}  // namespace bulkhead::model
