// A quiet lane of two workers, beside a flooded lane of eight. The quiet lane needs a fifth of a
// CPU, which on two CPUs is all that one thread in nine is due: one worker would just saturate.
#include "rows/flood.hpp"
#include "rows/rows.hpp"

#include <latch>
#include <optional>
#include <random>

namespace perf {
namespace {

enum class Noise { none, blocking, cpu, cpu_in_background };

/// The readings of `time_quiet_lane`. The first three are p99s in µs.
enum QuietReading : std::size_t { from_arrival, from_post, host_wait, noisy_rate };

Job noisy_task(Noise noise) {
  if (noise == Noise::blocking) {
    return [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); };
  }
  return [steps = steps_for(std::chrono::milliseconds(1))] { compute(steps); };
}

/// Tasks of 200 µs arrive 1,000 a second, open loop. The gaps are 0.5 to 1.5 ms, so that they do
/// not lock on to the scheduler's tick. The thread that posts them is an ordinary one, and how late
/// it wakes is what the host program's own threads suffer.
Readings time_quiet_lane(Noise noise, const Contender& contender, const Effort& effort) {
  const int warm_up = static_cast<int>(2 * effort.time / std::chrono::milliseconds(1));
  const int tasks = 11 * warm_up;
  std::array<std::vector<double>, 3> delays;
  delays.fill(std::vector<double>(tasks));
  std::latch done(tasks);
  const auto pools = contender.start({.workers = {2, 8},
                                      .capacity = tasks + Flood::backlog,
                                      .last_in_background = noise == Noise::cpu_in_background});
  std::optional<Flood> flood;
  if (noise != Noise::none) {
    flood.emplace([&](Job job) { pools->post(1, std::move(job)); }, noisy_task(noise));
  }

  const std::uint64_t steps = steps_for(std::chrono::microseconds(200));
  std::minstd_rand random(1);
  std::uniform_int_distribution gap_us(500, 1500);
  const auto start = Clock::now();
  auto due = start;
  for (int i = 0; i < tasks; ++i) {
    due += std::chrono::microseconds(gap_us(random));
    std::this_thread::sleep_until(due);
    const auto posted = Clock::now();
    delays[host_wait][i] = to_us(posted - due);
    pools->post(0, [&, i, due, posted] {
      compute(steps);
      const auto end = Clock::now();
      delays[from_arrival][i] = to_us(end - due);
      delays[from_post][i] = to_us(end - posted);
      done.count_down();
    });
  }
  Readings readings{};
  readings[noisy_rate] = flood ? flood->completed() * 1e9 / to_ns(Clock::now() - start) : 0;
  done.wait();
  for (std::size_t i = 0; i < delays.size(); ++i) {
    readings[i] = quantile({delays[i].begin() + warm_up, delays[i].end()}, 0.99);
  }
  return readings;
}

Method quiet_lane(const std::string& name, Noise noise) {
  return {"quiet lane " + name, [noise](const Contender& contender, const Effort& effort) {
            return time_quiet_lane(noise, contender, effort);
          }};
}

}  // namespace

void add_isolation_rows(Suite& suite) {
  const Series alone = quiet_lane("alone", Noise::none).baseline("the lane alone");
  const Method blocking = quiet_lane("beside blocking", Noise::blocking);
  const Method background = quiet_lane("beside background", Noise::cpu_in_background);
  const Method cpu = quiet_lane("beside CPU", Noise::cpu);

  suite.rows.push_back({"isolation/blocking flood: quiet p99",
                        "µs",
                        blocking.of(ours()),
                        {alone},
                        cost_within(1.2)});
  suite.rows.push_back({"isolation/background CPU flood: quiet p99",
                        "µs",
                        background.of(ours()),
                        {alone},
                        cost_within(1.5)});
  suite.rows.push_back({.name = "isolation/background CPU flood: noisy throughput",
                        .unit = "tasks/s",
                        .ours = background.of(ours(), noisy_rate),
                        .references = {cpu.baseline("in the normal class", noisy_rate)},
                        .target = ratio_of(0.9),
                        .higher_is_better = true});
  suite.rows.push_back(
      against_peers("isolation/default CPU flood: quiet p99", "µs", cpu, ratio_of(2)));
  suite.rows.back().headline = "p99 of a quiet lane beside a CPU flood";
  suite.rows.push_back(against_peers("isolation/default CPU flood: quiet p99, counted from post",
                                     "µs", cpu, {}, from_post));
  // The mutex pool stands for threads that leave the scheduler's settings alone.
  suite.rows.push_back({"isolation/default CPU flood: p99 wake-up of a host thread",
                        "µs",
                        cpu.of(ours(), host_wait),
                        {cpu.of(mutex_peer(), host_wait)},
                        level});
}

}  // namespace perf
