set(bulkhead_sources
  api/outcome.cpp)
