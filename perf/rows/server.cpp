// A server's load: I/O threads take Poisson arrivals in an open loop, and post each to a random
// lane. A wait runs from the intended arrival, so a late I/O thread hides nothing.
#include "rows/rows.hpp"

#include <fmt/format.h>

#include <future>
#include <random>

namespace perf {
namespace {

enum class Io { busy, sleeps };

struct ServerLoad {
  int lanes;
  int workers;  ///< In each lane.
  int rate;     ///< Arrivals a second, over all I/O threads.
  int task_us;
  Io io;
  Call call = Call::post;
  bool blocks = false;
  int shared_workers = 0;
  int io_threads = 1;

  [[nodiscard]] std::string name() const {
    constexpr std::array calls{"", ",keys", ",deadline+stop", ",futures", ",async_run"};
    return fmt::format("{}x{},{}k,{}{}us,{}{}{}{}", lanes, workers, rate / 1000,
                       blocks ? "block-" : "", task_us, io == Io::busy ? "busy" : "sleeps",
                       calls.at(static_cast<std::size_t>(call)),
                       shared_workers == 0 ? "" : fmt::format(",{}-shared", shared_workers),
                       io_threads == 1 ? "" : fmt::format(",{}-io", io_threads));
  }

  /// For each I/O thread. A slow load runs for longer, so that its p99 rests on enough waits.
  [[nodiscard]] std::size_t arrivals() const {
    const std::chrono::duration<double> window = effort.window;
    return static_cast<std::size_t>(window.count() * std::max(rate, 5000) / io_threads) + 1;
  }
};

/// Where an I/O thread's time went.
struct IoTimes {
  Nanoseconds own_cpu{};  ///< Waiting for arrivals and reading them, which is no cost of the pool.
  Nanoseconds posting{};
};

class IoThread {
 public:
  IoThread(const ServerLoad& load, std::size_t lanes, Client client, unsigned seed)
      : load_(load), lanes_(lanes), client_(std::move(client)), random_(seed) {
    for (std::size_t i = 0; i < connections_.size(); ++i) {
      connections_[i].key = fmt::format("tenant-{}", 100'000 + i);
    }
  }

  /// Draws the next arrivals. Their times count from zero until `run` starts.
  void prepare(std::size_t count) {
    std::exponential_distribution<double> gap_ns(load_.rate / 1e9 / load_.io_threads);
    requests_ = std::vector<Request>(count);
    Clock::time_point due;
    for (Request& request : requests_) {
      request.due = due += Nanoseconds(static_cast<std::int64_t>(gap_ns(random_)));
      request.lane = random_() % lanes_;
      request.connection = &connections_[random_() % connections_.size()];
      request.work = std::chrono::microseconds(load_.task_us);
      request.blocks = load_.blocks;
    }
  }

  /// Sends every request, and returns when all have been served.
  IoTimes run() {
    constexpr std::chrono::microseconds reading{2};
    remove_timer_slack();
    IoTimes times;
    replies_ = 0;
    const auto start = Clock::now().time_since_epoch();
    for (Request& request : requests_) {
      request.due += start;
      times.own_cpu += wait_until(request.due);
      times.own_cpu += compute(reading);
      const auto before = Clock::now();
      client_.send(request);
      times.posting += Clock::now() - before;
    }
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      while (!requests_[i].done || (client_.collect && replies_ <= i)) {
        times.own_cpu += sleep_until(Clock::now() + std::chrono::microseconds(200));
        collect();
      }
    }
    return times;
  }

  [[nodiscard]] const std::vector<Request>& requests() const { return requests_; }

 private:
  bool collect() {
    const std::size_t replies = client_.collect ? client_.collect() : 0;
    replies_ += replies;
    return replies != 0;
  }

  /// Returns the CPU time that the wait took, apart from handling replies.
  Nanoseconds wait_until(Clock::time_point due) {
    collect();
    if (load_.io == Io::sleeps) {
      return Clock::now() < due ? sleep_until(due) : Nanoseconds();
    }
    Nanoseconds idle{};
    for (auto last = Clock::now(); last < due;) {
      const bool had_replies = collect();
      const auto now = Clock::now();
      idle += had_replies ? Nanoseconds() : spun(last, now);
      last = now;
    }
    return idle;
  }

  ServerLoad load_;
  std::size_t lanes_;
  Client client_;
  std::mt19937 random_;
  std::vector<Connection> connections_{1000};
  std::vector<Request> requests_;
  std::size_t replies_ = 0;
};

/// Runs every I/O thread's requests, and sums their times.
IoTimes run_all(std::vector<IoThread>& io_threads) {
  std::vector<std::future<IoTimes>> running;
  running.reserve(io_threads.size());
  for (IoThread& io : io_threads) {
    running.push_back(std::async(std::launch::async, &IoThread::run, &io));
  }
  IoTimes total;
  for (auto& thread : running) {
    const IoTimes times = thread.get();
    total.own_cpu += times.own_cpu;
    total.posting += times.posting;
  }
  return total;
}

Layout layout_for(const ServerLoad& load, const Contender& contender) {
  Layout layout = Shape{load.io_threads, load.lanes, load.workers}.layout();
  // A refused future cannot be sent again, so those lanes have room for a long stall.
  layout.capacity = load.call == Call::future || load.call == Call::async_run ? 4096 : 1024;
  layout.shared_workers = load.shared_workers;
  if (load.shared_workers != 0 && contender.name != ours().name) {
    layout.workers = {load.shared_workers};  // A peer shares threads by having a single pool.
  }
  return layout;
}

/// An iteration is a request, and its time is the request's wait.
void time_server(State& state, const ServerLoad& load, const Contender& contender, unsigned seed) {
  std::vector<IoThread> io_threads;  // Outlives the workers, which reply to it.
  const Layout layout = layout_for(load, contender);
  const auto pools = contender.start(layout);
  for (int i = 0; i < load.io_threads; ++i) {
    io_threads.emplace_back(load, layout.workers.size(), pools->client(load.call, i),
                            seed * load.io_threads + i);
    io_threads.back().prepare(load.arrivals() / 10);
  }
  run_all(io_threads);  // The warm-up.
  for (IoThread& io : io_threads) {
    io.prepare(load.arrivals());
  }

  while (state.KeepRunningBatch(state.max_iterations)) {
    const Nanoseconds cpu_before = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
    const IoTimes times = run_all(io_threads);
    Nanoseconds added_cpu = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_before - times.own_cpu;
    std::chrono::duration<double> waited{};
    std::vector<double> waits;
    for (const IoThread& io : io_threads) {
      for (const Request& request : io.requests()) {
        added_cpu -= request.cpu;
        waited += request.wait;
        waits.push_back(to_us(request.wait));
      }
    }
    state.SetIterationTime(waited.count());
    state.counters["p50_us"] = quantile(waits, 0.5);
    state.counters["p99_us"] = quantile(waits, 0.99);
    state.counters["p999_us"] = quantile(waits, 0.999);
    state.counters["post_us"] = {to_us(times.posting), benchmark::Counter::kAvgIterations};
    state.counters["cpu_us"] = {to_us(added_cpu), benchmark::Counter::kAvgIterations};
  }
}

benchmark::internal::Benchmark* add_server_row(const std::string& group, const ServerLoad& load,
                                               const Contender& contender) {
  // Each repetition has new arrivals, and every contender gets the same ones.
  return add(group + '/' + load.name() + '/' + contender.name,
             [load, contender, repetition = std::make_shared<unsigned>()](State& state) {
               time_server(state, load, contender, ++*repetition);
             })
      ->Iterations(static_cast<std::int64_t>(load.arrivals()) * load.io_threads)
      ->UseManualTime()
      ->MeasureProcessCPUTime()
      ->Unit(benchmark::kMicrosecond);
}

void add_server_group(const std::string& group, const std::vector<ServerLoad>& loads) {
  for (const ServerLoad& load : loads) {
    for (const Contender& contender : contenders()) {
      add_server_row(group, load, contender);
    }
  }
}

/// The same loads, submitted by key, on fair lanes and on plain ones.
void add_fair_server_group(const std::vector<ServerLoad>& loads) {
  const Contender fair{ours().name, [](const Layout& plain) {
                         Layout layout = plain;
                         layout.fair = true;
                         return ours().start(layout);
                       }};
  for (ServerLoad load : loads) {
    load.call = Call::key;
    for (const Contender& contender : {fair, {"plain-lanes", ours().start}}) {
      add_server_row("fair-server", load, contender)->Repetitions(effort.smoke ? 1 : 3);
    }
  }
}

}  // namespace

// Two cores can carry each load, even if a busy I/O thread takes one of them.
void add_server_rows() {
  using enum Io;
  const std::vector<ServerLoad> loads{{4, 4, 20'000, 10, busy},
                                      {4, 2, 70'000, 4, busy},
                                      {1, 4, 40'000, 8, busy},
                                      {1, 1, 150'000, 2, busy},
                                      {32, 1, 10'000, 20, busy},
                                      {8, 8, 5000, 50, busy},
                                      {2, 8, 5000, 500, busy, Call::post, true},
                                      {16, 2, 50'000, 4, sleeps},
                                      {4, 4, 20'000, 10, sleeps},
                                      {1, 16, 35'000, 10, sleeps},
                                      {2, 2, 100'000, 2, sleeps},
                                      {32, 2, 5000, 100, sleeps},
                                      {2, 2, 2000, 200, sleeps},
                                      {4, 16, 10'000, 1000, sleeps, Call::post, true}};
  add_server_group("server", loads);
  add_fair_server_group(loads);
  add_server_group("calls", {{4, 4, 20'000, 10, busy, Call::key},
                             {4, 4, 20'000, 10, busy, Call::deadline_and_stop},
                             {4, 4, 20'000, 10, sleeps, Call::deadline_and_stop},
                             {4, 4, 20'000, 10, busy, Call::future},
                             {4, 4, 20'000, 10, busy, Call::async_run},
                             {16, 2, 20'000, 10, busy, Call::post, false, 4},
                             {16, 2, 20'000, 10, sleeps, Call::post, false, 4},
                             {4, 4, 40'000, 5, sleeps, Call::post, false, 0, 2}});
  // Never tune on these: they show whether tuning on the others carries over.
  add_server_group("held-out", {{3, 3, 30'000, 6, busy},
                                {1, 8, 12'000, 30, busy},
                                {12, 1, 8000, 40, sleeps},
                                {6, 6, 60'000, 3, sleeps}});
}

}  // namespace perf
