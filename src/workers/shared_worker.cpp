#include "lane/frame.hpp"
#include "lane/serving.hpp"
#include "lane/timing.hpp"
#include "workers/idler.hpp"
#include "workers/loops.hpp"

#include <bit>

namespace bulkhead::detail {
namespace {

// Reading the clock costs as much as a tiny task. A turn that runs over is still paid for in full.
constexpr bool reads_clock_after(std::size_t tasks) noexcept {
  constexpr std::size_t most_between_reads = 32;
  return tasks % most_between_reads == 0 ||
         (tasks < most_between_reads && std::has_single_bit(tasks));
}

// Returns how many tasks it ran.
std::size_t take_turn(LaneCore& lane, Worker& worker, FairShare::Line line, Nanos start) noexcept {
  const Frame frame(lane.host, &lane, &worker);
  worker.lane.store(&lane, relaxed);
  Entry entry;
  bool contended = false;
  if (!free_and_take(lane, worker, 0, entry, contended)) {
    return 0;
  }
  const FairShare& fair_share = lane.host.fair_share;
  return serve(lane, worker, entry, [&](std::size_t count, Last /*last*/) {
    const bool awaited = fair_share.quiet_lane_waits();
    if (awaited && line == FairShare::Line::backlog) {
      return false;
    }
    return !(awaited || reads_clock_after(count)) ||
           (lane.queue.has_entry() && now() - start < FairShare::turn_length);
  });
}

}  // namespace

void run_shared_worker(Host& host, Lanes lanes, Worker& worker, int cpus) noexcept {
  FairShare& fair_share = host.fair_share;
  Manners manners(CpuClass::normal, nullptr);
  Idler idler(host.lobby.parker(), most_spinners(cpus), host.wakeups, manners);
  const auto has_work = [&] { return !fair_share.empty(); };
  const auto ready = [&] { return has_work() || host.stopping.load(); };
  for (Nanos time = now(); !host.stopping.load();) {
    const auto turn = fair_share.begin_turn();
    if (!turn) {
      manners.note_idle();
      if (!idler.start_spinning() || !idler.spin(time, ready)) {
        idler.sleep(time, 0, never, ready);
      }
      time = now();
      continue;
    }
    LaneCore& lane = *lanes[turn->lane];
    lane.prefetch();
    idler.stop_searching();
    host.lobby.call_worker(has_work);
    idler.served(take_turn(lane, worker, turn->line, time));
    const Nanos start = std::exchange(time, now());
    fair_share.end_turn(*turn, time - start);
    lane.borrowed.fetch_add(time - start, relaxed);
    lane.offer_work(FairShare::Line::backlog);
    review_sampling(lane, worker, time);
    if (manners.should_give_way(time) && !fair_share.quiet_lane_waits()) {
      manners.give_way();
      time = now();  // No lane is charged for it.
    }
  }
}

}  // namespace bulkhead::detail
