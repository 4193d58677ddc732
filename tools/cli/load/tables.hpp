#pragma once

#include "load/result.hpp"
#include "text/table.hpp"

#include <string>
#include <vector>

// A result in tables and sentences, for the terminal and the report alike.
namespace bulkhead::cli {

/// These hold the worst `limit` rows, with the runs side by side.
Table lane_table(const LoadResult& result, std::size_t limit);
Table tenant_table(const LoadResult& result, std::size_t limit);

/// Refusals by reason, for the tenants that had any other reason than `queue_full`.
Table refusal_table(const LoadResult& result, std::size_t limit);

/// One sentence about the load as a whole, and then one for each run.
std::vector<std::string> summary_sentences(const LoadResult& result);

std::string result_text(const LoadResult& result);

}  // namespace bulkhead::cli
