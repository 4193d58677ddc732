#include <gtest/gtest.h>

#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstdint>
#include <system_error>
#include <vector>

#include "support/rig.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {
namespace {

/// How Linux schedules a thread, as `sched_getattr` gives it. glibc has no wrapper before 2.41.
struct Scheduling {
  static Scheduling of_this_thread() {
    Scheduling own;
    EXPECT_EQ(syscall(SYS_sched_getattr, 0, &own, sizeof own, 0), 0);
    return own;
  }

  std::uint32_t size = 0;
  std::uint32_t policy = 0;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t slice = 0;
  std::uint64_t deadline = 0;
  std::uint64_t period = 0;
};

std::vector<int> allowed_cpus() {
  cpu_set_t mask;
  EXPECT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

/// Runs `body` on a thread with no capabilities, even if the tests run as root.
void without_privilege(const Job& body) {
  std::thread([&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3]{};
    ASSERT_EQ(syscall(SYS_capset, &header, none), 0);
    body();
  }).join();
}

TEST(CpuClass, AppliesToTheLanesOwnWorkersOnlyAndNeedsNoPrivilege) {
  without_privilege([] {
    const Scheduling host = Scheduling::of_this_thread();
    const Executor executor({.lanes = {{.name = "normal"},
                                       {.name = "batch", .cpu = CpuClass::background},
                                       {.name = "fast", .cpu = CpuClass::latency},
                                       {.name = "borrower", .workers = 0}},
                             .shared_workers = 1});
    const auto in = [&](std::string_view lane) {
      return executor.lane(lane).run(Scheduling::of_this_thread).get();
    };
    EXPECT_EQ(in("batch").policy, std::uint32_t{SCHED_IDLE});
    EXPECT_EQ(in("normal").policy, host.policy);
    EXPECT_EQ(in("borrower").policy, host.policy);
    EXPECT_EQ(in("fast").policy, host.policy);
    EXPECT_EQ(in("fast").nice, host.nice);
    EXPECT_EQ(in("fast").slice < host.slice, !executor.stats().lanes[2].cpu_hint_skipped);
    EXPECT_EQ(Scheduling::of_this_thread().policy, host.policy);
    EXPECT_EQ(Scheduling::of_this_thread().slice, host.slice);
  });
}

TEST(CpuClass, TheDefaultLeavesPolicyAndPriorityToWhatATaskStarts) {
  const Rig rig(1, 0);
  Scheduling child;
  rig.lane.run(Job([&] { std::thread([&] { child = Scheduling::of_this_thread(); }).join(); }))
      .get();
  const Scheduling host = Scheduling::of_this_thread();
  EXPECT_EQ(child.policy, host.policy);
  EXPECT_EQ(child.nice, host.nice);
}

TEST(CpuClass, AShortSliceDoesNotPassToAForkedChild) {
  const std::uint64_t slice = Scheduling::of_this_thread().slice;
  const auto status_of_child = [slice] {
    const pid_t child = fork();
    if (child == 0) {
      _exit(Scheduling::of_this_thread().slice == slice ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  };
  EXPECT_EQ(Executor({.each = {.cpu = CpuClass::latency}}).run(status_of_child).get(), 0);
}

TEST(CpuClass, AnUnprivilegedTaskMaySetAPolicyAndItsWorkerKeepsIt) {
  without_privilege([] {
    for (const CpuClass cpu : {CpuClass::normal, CpuClass::latency}) {
      const NewThreads threads;
      const Rig rig({.lanes = {{.name = "db", .queue_capacity = 1000, .cpu = cpu}}});
      const sched_param no_priority{};
      EXPECT_EQ(
          rig.lane.run([&] { return sched_setscheduler(0, SCHED_BATCH, &no_priority); }).get(), 0);
      // A backlog and then sleeps, each of which makes a worker change its slice.
      post_many(rig.lane, 300, [] { spin_for(100us); });
      for (int round = 0; round < 8; ++round) {
        EXPECT_EQ(rig.lane.run(Scheduling::of_this_thread).get().policy,
                  std::uint32_t{SCHED_BATCH});
        EXPECT_TRUE(threads.fall_asleep());
      }
    }
  });
}

TEST(CpuClass, ABackgroundLaneBorrowsNoSharedWorkers) {
  const Rig rig(
      {.lanes =
           {{.name = "batch", .max_concurrency = 2, .workers = 1, .cpu = CpuClass::background}},
       .shared_workers = 1});
  rig.occupy();
  EXPECT_FALSE(rig.lane.run(nothing).wait_for(a_moment));
  rig.release();
  EXPECT_EQ(rig.stats().borrowed_time, 0s);
}

TEST(Affinity, ConfinesThatLanesWorkersAndNobodyElse) {
  const std::vector<int> all = allowed_cpus();
  const std::vector<int> last{all.back()};
  const Executor executor({.lanes = {{.name = "pinned", .affinity = last}, {.name = "free"}}});
  EXPECT_EQ(executor.lane("pinned").run(allowed_cpus).get(), last);
  EXPECT_EQ(executor.lane("free").run(allowed_cpus).get(), all);
  EXPECT_EQ(allowed_cpus(), all);
}

TEST(Affinity, ThatTheSystemRefusesFailsTheConstructorAndLeavesNoThread) {
  const NewThreads threads;
  const auto absent = static_cast<int>(sysconf(_SC_NPROCESSORS_CONF)) + 100;
  for (const auto& cpus : {std::vector{absent}, std::vector{allowed_cpus().front(), absent}}) {
    const Options options{.lanes = {{.name = "fine"}, {.name = "pinned", .affinity = cpus}}};
    EXPECT_TRUE(
        mentions(message_thrown_by<std::system_error>([&] { const Executor executor(options); }),
                 {"pinned", "affinity"}));
  }
  EXPECT_TRUE(threads.end());
}

TEST(StackSize, IsWhatTheLanesWorkersGet) {
  constexpr std::size_t megabyte = 1 << 20;
  const Executor executor({.lanes = {{.name = "small", .stack_size = megabyte},
                                     {.name = "large", .stack_size = 40 * megabyte}}});
  const std::size_t small = executor.lane("small").run(stack_size_here).get();
  EXPECT_GE(small, megabyte);
  EXPECT_LE(small, 4 * megabyte);  // glibc may reuse a stack of up to four times the size.
  EXPECT_GE(executor.lane("large").run(stack_size_here).get(), 40 * megabyte);
}

TEST(AvailableCpus, RespectsTheCallingThreadsAffinityMask) {
  const std::vector<int> all = allowed_cpus();
  EXPECT_GE(available_cpus(), 1);
  EXPECT_LE(available_cpus(), std::ssize(all));
  EXPECT_EQ(Executor({.each = {.affinity = {all.front()}}}).run(available_cpus).get(), 1);
}

}  // namespace
}  // namespace bulkhead::test
