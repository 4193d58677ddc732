#pragma once

#include <bulkhead/detail/submission.hpp>
#include <bulkhead/future.hpp>
#include <bulkhead/permit.hpp>

#include <optional>

namespace bulkhead::detail {

std::optional<Permit> try_acquire(Submission& submission);
Future<Permit> acquire(Submission& submission);

}  // namespace bulkhead::detail
