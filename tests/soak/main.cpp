// A seeded mix of every operation, with a ledger of every task. The seed fixes each thread's
// choices, and the scheduler decides how they interleave.

#include <getopt.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <deque>
#include <fstream>
#include <string_view>
#include <thread>

#include "mix.hpp"
#include "support/sanitizers.hpp"
#include "support/waiting.hpp"

namespace bulkhead::soak {
namespace {

constexpr std::uint64_t rounds = 10;
// The pools have reached their peak by the first of these rounds, to within the allowance.
constexpr std::uint64_t warm_round = 3;
constexpr double allowed_growth_mb = 16;

struct Setting {
  const char* name;
  const char* meaning;
  std::uint64_t value;
  std::uint64_t most;
};

std::array<Setting, 4> settings{{
    {"tasks", "how many tasks to have accepted", 100'000'000, std::uint64_t{1} << 50},
    {"threads", "threads that submit", 4, 1000},
    {"burst", "the longest run of plain tasks", 32768, 1'000'000},
    {"seed", "of each thread's choices", 1, 0xffff'ffff},
}};
const Setting& tasks = settings[0];
const Setting& threads = settings[1];
const Setting& burst = settings[2];
const Setting& seed = settings[3];

[[noreturn]] void print_usage(int status) {
  std::FILE* out = status == 0 ? stdout : stderr;
  std::fputs("usage: soak [OPTION N]...\n", out);
  for (const Setting& setting : settings) {
    std::fprintf(out, "  --%-8s %s (now %lu; from 1 to %lu)\n", setting.name, setting.meaning,
                 setting.value, setting.most);
  }
  std::fflush(out);
  std::_Exit(status);
}

void read_settings(int count, char** arguments) {
  std::vector<option> flags;
  flags.reserve(settings.size() + 2);
  for (const Setting& setting : settings) {
    flags.push_back({setting.name, required_argument, nullptr, 0});
  }
  flags.insert(flags.end(), {{"help", no_argument, nullptr, 'h'}, {}});
  int index = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  for (int found = 0; (found = getopt_long(count, arguments, "h", flags.data(), &index)) != -1;) {
    if (found != 0) {
      print_usage(found == 'h' ? 0 : 2);
    }
    const std::string_view text = optarg;
    std::uint64_t value = 0;
    if (std::from_chars(text.begin(), text.end(), value).ptr != text.end() || value < 1 ||
        value > settings[index].most) {
      std::fprintf(stderr, "soak: bad value for --%s\n", settings[index].name);
      print_usage(2);
    }
    settings[index].value = value;
  }
  if (optind != count) {
    print_usage(2);
  }
}

double resident_mb() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1e6;
}

// Unlike resident memory, it leaves out what glibc's arenas only keep.
double heap_in_use_mb() {
  const auto heap = mallinfo2();  // NOLINT(concurrency-mt-unsafe): only while glibc sets itself up.
  return static_cast<double>(heap.uordblks + heap.hblkhd) / 1e6;
}

// Fails if `progress` stands still for long, which is how a call that hangs shows.
void watch(const std::atomic<std::uint64_t>& progress, const std::stop_token& stop) {
  const auto moves_on = [&] {
    const std::uint64_t seen = progress;
    const auto give_up = test::Clock::now() + 2 * test::patience;
    while (progress == seen && !stop.stop_requested() && test::Clock::now() < give_up) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    return progress != seen;
  };
  while (moves_on()) {
  }
  if (!stop.stop_requested()) {
    fail("hung: no task was accepted for a minute");
  }
}

void play_round(std::deque<Client>& clients, std::atomic<std::uint64_t>& accepted,
                std::uint64_t goal) {
  std::deque<std::jthread> running;
  for (Client& client : clients) {
    running.emplace_back([&] {
      while (accepted.fetch_add(client.act(), std::memory_order_relaxed) < goal) {
      }
    });
  }
}

void soak() {
  std::atomic<std::uint64_t> accepted = 0;
  const std::jthread watchdog([&](const std::stop_token& stop) { watch(accepted, stop); });
  std::deque<Client> clients;
  Site site;
  for (std::uint64_t index = 0; index < threads.value; ++index) {
    std::seed_seq seeds{seed.value, index};
    clients.emplace_back(site, seeds, index, static_cast<int>(burst.value));
  }

  std::printf("%8s %14s %12s %12s %12s %12s %8s\n", "seconds", "ran", "failed", "dropped",
              "refused", "resident MB", "heap MB");
  const auto start = test::Clock::now();
  double warm_mb = 0;
  for (std::uint64_t round = 1; round <= rounds; ++round) {
    play_round(clients, accepted, tasks.value * round / rounds);
    site.settle();
    std::uint64_t ran = 0;
    std::uint64_t unrun = 0;
    std::uint64_t refused = site.follow_ups_not_made;
    for (Client& client : clients) {
      client.ledger.collect_all();
      ran += client.ledger.ran;
      unrun += client.ledger.unrun;
      refused += client.refused;
    }
    std::printf("%8.1f %14lu %12lu %12lu %12lu %12.1f %8.2f\n",
                std::chrono::duration<double>(test::Clock::now() - start).count(), ran,
                site.failed.load(), site.dropped.load(), refused, resident_mb(), heap_in_use_mb());
    std::fflush(stdout);
    if (unrun != refused + site.dropped) {
      fail("lost or doubled: " + std::to_string(unrun) +
           " tasks never ran, but owners were told of " + std::to_string(refused + site.dropped));
    }
    warm_mb = round == warm_round ? resident_mb() : warm_mb;
  }
  // A sanitizer holds freed memory back.
  if (!test::under_asan && !test::under_tsan && resident_mb() > warm_mb + allowed_growth_mb) {
    fail("memory is not flat");
  }
  std::printf("%lu tasks accepted: none lost, doubled or hung\n", accepted.load());
}

}  // namespace
}  // namespace bulkhead::soak

int main(int count, char** arguments) {
  bulkhead::soak::read_settings(count, arguments);
  bulkhead::soak::soak();
}
