#pragma once

#include "advise/observation.hpp"
#include "metrics/scrape.hpp"

namespace bulkhead::cli {

/// The advisor's input, from an executor's counters, over the time that they cover.
/// `earlier` has the counters up to the start of that time, which show the usual run times.
Observation observe(const ScrapedExecutor& executor, const ScrapedExecutor& earlier = {});

}  // namespace bulkhead::cli
