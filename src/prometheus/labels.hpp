#pragma once

#include <string>
#include <string_view>

namespace bulkhead::series {

/// Any bytes as UTF-8 that cannot drive a terminal. No two inputs give the same text.
std::string as_text(std::string_view bytes);

/// A name as a label value. Prometheus rejects a whole scrape for one label that is not UTF-8, or
/// for two equal series, so no two names give the same value and none gives `folded_lane`.
std::string label_for(std::string_view name);

}  // namespace bulkhead::series
