#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>
#include <bulkhead/time.hpp>

#include <any>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead {

/// How Linux schedules a lane's own workers. None needs a privilege.
enum class CpuClass : std::uint8_t {
  normal,      ///< Short scheduler slices while it keeps up, and long ones with a lasting backlog.
  latency,     ///< Always short slices (Linux 6.12 or later).
  background,  ///< `SCHED_IDLE`: runs on what other threads leave over.
};

/// Fixed limits for each key of a fair lane. Setting either makes the lane fair.
struct KeyLimits {
  /// Slots. Unset lets a key take slots while it holds fewer than are free. With 1, the tasks of a
  /// key run one at a time, in order.
  std::optional<int> max_concurrency{};
  /// Tasks that may wait. Unset lets a key queue while it has fewer waiting than there are free
  /// places.
  std::optional<int> queue_capacity{};
};

struct LaneOptions {
  /// Unique. In `Options::each` it replaces the prefix of `partition-0`, `partition-1`, ...
  std::string name{};
  /// Slots: the total weight of the tasks and permits that may be active at once.
  int max_concurrency = 1;
  /// Tasks, not slots, that may wait. 0 means never queue.
  int queue_capacity = 100;
  /// Keys pinned to this lane. Only for named lanes.
  std::vector<std::string> keys{};
  /// The default `TaskOptions::max_wait`. Must be positive.
  std::optional<Duration> max_wait{};
  /// Threads that stand in for tasks that overran their timeout.
  int spare_workers = 0;
  /// Threads that belong to this lane and never run another's task. May be 0 if there are shared
  /// workers. Unset gives one for each slot that the lane may ever have.
  std::optional<int> workers{};
  /// Its weight in the fair division of the shared workers' time.
  int share = 1;
  /// Applies to the lane's own workers. A background lane borrows no shared workers.
  CpuClass cpu = CpuClass::normal;
  /// The CPUs that its own workers may run on. Empty inherits the constructing thread's.
  std::vector<int> affinity{};
  /// Bytes of stack, at least, for any thread that runs its tasks or callbacks.
  /// Unset takes the system's default.
  std::optional<std::size_t> stack_size{};
  /// The most that `Lane::set_limits` may set. Unset means the starting value.
  std::optional<int> max_concurrency_ceiling{};
  std::optional<int> queue_capacity_ceiling{};
  /// Divides the lane's slots and places among its keys, so that none can hold up another. Free
  /// slots go to the key that has lately used the least slot time. Without it, tasks start in one
  /// order.
  bool fair = false;
  KeyLimits per_key{};
  /// While a queue stands, refuses as `overloaded` what would wait longer than this. A burst into
  /// an empty queue still gets all the places. A fair lane refuses the keys that make the queue.
  std::optional<Duration> target_wait{};
  /// Lets the lane find its own limit, from this up to `max_concurrency`: the least that gets full
  /// throughput from whatever its tasks call. `LaneStats::limit` shows it.
  std::optional<int> min_concurrency{};
  /// Bounds the sum of `TaskOptions::bytes` over its tasks and permits that have not ended. In a
  /// fair lane, a key may add to its own sum only while that is less than what is free.
  std::optional<std::size_t> max_bytes{};
};

/// Which worker a start or stop hook runs on.
struct WorkerInfo {
  std::string_view lane{};  ///< Empty for a shared worker.
  int index = 0;            ///< Counts from 0 in each lane, spares last.
};

/// Carries thread-local state, such as a trace id, from a submitter to its task.
///
/// `capture` is called at submission. Around the task and its callbacks, the thread that runs
/// them captures its own state, restores the task's, and afterwards restores its own. Both are
/// called from many threads. If `capture` throws at submission, the submitting call throws.
/// What either throws elsewhere goes to `on_error`, and the task still runs.
struct ContextHook {
  std::function<std::any()> capture{};
  std::function<void(const std::any&)> restore{};
};

struct Options {
  /// Label in errors, thread names and metrics. Generated if empty.
  std::string name{};
  /// How many hashed lanes. Unset gives 4, or none if `lanes` is given.
  std::optional<int> partitions{};
  /// The options of every partition.
  LaneOptions each{};
  /// Named lanes. Their indices follow the partitions'. Only a handle or a pinned key reaches them.
  std::vector<LaneOptions> lanes{};
  /// Gives a value below `partitions`. Called from many threads. Empty means `hash_partitioner`.
  std::function<std::size_t(Key, std::size_t partitions)> partitioner{};
  /// Threads lent to lanes that have more slots than workers.
  int shared_workers = 0;
  /// Told when a posted task fails or is dropped, when the future of such a task is abandoned,
  /// and when a callback, a resumed coroutine or `on_worker_stop` throws. Called from many threads.
  /// Empty writes a rate-limited line to stderr.
  std::function<void(const Failure&)> on_error{};
  /// Above 1, turns on shuffle sharding: each key has a fixed hand of this many partitions, at
  /// most 16, and each task goes to the least loaded. Tasks of one key then keep no order.
  int hand_size = 1;
  /// Runs on each worker before the constructor returns. If it throws, so does the constructor.
  std::function<void(const WorkerInfo&)> on_worker_start{};
  /// Runs on each worker that started, after its last task.
  std::function<void(const WorkerInfo&)> on_worker_stop{};
  ContextHook context{};
};

/// A bad option. The message names the lane, the field and the value.
class BULKHEAD_API InvalidOption : public std::invalid_argument {
 public:
  /// `path` locates the field in `Options`: "partitions", "each.share" or "lanes[2].keys".
  InvalidOption(std::string path, const std::string& message);
  InvalidOption(const InvalidOption&) = default;
  InvalidOption& operator=(const InvalidOption&) = default;
  ~InvalidOption()
      override;  // Out of line, so that its type lives in this library and not in a plugin.

  [[nodiscard]] const std::string& path() const noexcept { return path_; }

 private:
  std::string path_;
};

/// Throws the `InvalidOption` that the executor's constructor would, and starts nothing.
BULKHEAD_API void validate(const Options& options);

/// How many CPUs this process can keep busy: the smaller of the calling thread's affinity mask
/// and the cgroup (v1 or v2) quota, rounded up. At least 1.
BULKHEAD_API int available_cpus();

}  // namespace bulkhead
