#pragma once

#include <bulkhead/detail/future_state.hpp>

// The state of a future from `when_all`.
//
// A join counts nothing as its parts end. It looks at one part at a time, and moves on when that
// one is ready. So a part costs no shared write, and a thread that waits for a join is really
// waiting for a task, which the deadlock detector and a manual executor understand. It goes from
// the last part to the first, because tasks tend to end in order, and then one wake-up is enough.
//
// Until the join has a continuation, its future is the record's only owner and moves it on. From
// then on the join is itself the continuation of one part at a time, and acts as the record's task.
namespace bulkhead::detail {

/// The last part that is not ready. If there is none, its `state` is null and the join is ready.
/// Only for a join with no continuation.
JoinPart unready_part(FutureState& join) noexcept;

/// As `attach`, once the continuation is stored.
bool attach_to_join(FutureState& join) noexcept;

}  // namespace bulkhead::detail
