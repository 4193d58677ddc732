#pragma once

#include <bulkhead/executor.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/lane.hpp>
#include <bulkhead/options.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/permit.hpp>
#include <bulkhead/stats.hpp>
#include <bulkhead/task_options.hpp>
#include <bulkhead/time.hpp>
#include <bulkhead/when_all.hpp>
