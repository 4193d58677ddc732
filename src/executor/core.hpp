#pragma once

#include "executor/registry.hpp"
#include "executor/stats_reader.hpp"
#include "lane/host.hpp"
#include "lane/lane_core.hpp"
#include "platform/thread.hpp"
#include "routing/dispatcher.hpp"
#include "workers/crew.hpp"

#include <bulkhead/executor.hpp>

#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace bulkhead::detail {

/// All of an executor. Lane handles share it, so it outlives its threads.
class Core final : public Host {
 public:
  static std::shared_ptr<Core> create(const Options& options);
  ~Core() override;

  /// Every host is a core.
  static Core& of(Host& host) noexcept { return static_cast<Core&>(host); }
  static std::shared_ptr<Core> of(const std::shared_ptr<Host>& host) noexcept {
    return std::static_pointer_cast<Core>(host);
  }

  /// Null if no lane takes the key.
  [[gnu::always_inline]] LaneCore* route(const Key* key) noexcept {
    const std::size_t index =
        key == nullptr ? dispatcher.route_without_key()
                       : dispatcher.route(*key, [this](std::size_t lane) { return load_of(lane); });
    return index == Dispatcher::no_route ? nullptr : lanes[index].get();
  }

  [[nodiscard]] Stats stats(StatsReader::Since since);
  /// Throws `would_deadlock` if the caller is one of this executor's tasks or callbacks.
  void require_outsider(std::string_view call) const;

  std::size_t reset();
  void shutdown() noexcept;
  ShutdownReport shutdown(Nanos until);
  void dispose();
  /// In place of `shutdown`, for a caller that it would wait for.
  void abandon() noexcept;
  void seal_after_fork() noexcept {
    for (const auto& lane : lanes) {
      lane->queue.seal_after_fork();
    }
  }

  Dispatcher dispatcher;
  std::vector<std::unique_ptr<LaneCore>> lanes;
  std::unordered_map<std::string_view, LaneCore*> lanes_by_name;
  Registration registration;
  Crew crew;
  Atomic<std::uint64_t> bad_routes;

 private:
  Core(const Options& options, std::span<const int> shares);

  [[nodiscard]] std::int64_t load_of(std::size_t lane) const noexcept;
  void start_threads(const Options& options);
  void run_notifier() noexcept;

  void close_doors(bool to_follow_ups) noexcept;
  /// False if `until` came first. It adds to `dropped`.
  bool finish_work(Nanos until, bool on_notifier, std::size_t& dropped) noexcept;
  /// With `running`, it also asks running tasks to stop, and says which lanes had one.
  std::size_t drop_unstarted(std::vector<bool>* running);
  void stop_threads() noexcept;
  void join_threads() noexcept;

  StatsReader stats_reader_;
  Mutex stop_mutex_;
  std::optional<Thread> timekeeper_thread_;
  std::optional<Thread> notifier_thread_;
  std::shared_ptr<Host> self_;  // Set by `abandon`, for the notifier's thread to let go of.
  Atomic<bool> abandoned_;
};

}  // namespace bulkhead::detail
