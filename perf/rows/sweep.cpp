// Shapes and features across the whole range of use. Each was chosen before it was measured:
// add to it freely, but never drop a row because it loses.
#include "rows/rows.hpp"

namespace perf {
namespace {

using std::chrono_literals::operator""us;

void add_group(Suite& suite, const std::string& group, Target each, Target mean,
               const std::vector<Load>& loads) {
  suite.means.push_back({group, mean});
  for (const Load& load : loads) {
    Row row = against_peers(group + '/' + load.text(), "ns", bursts(load), each);
    row.mean = group;
    suite.rows.push_back(row);
  }
}

}  // namespace

void add_sweep_rows(Suite& suite) {
  add_group(
      suite, "sweep-tiny", ratio_of(2), ratio_of(4),
      {{{1, 1, 1}, 100'000},  {{1, 1, 2}, 1000},    {{1, 1, 16}, 10'000},  {{1, 8, 2}, 1000},
       {{1, 64, 1}, 100'000}, {{2, 2, 1}, 10'000},  {{2, 16, 4}, 10'000},  {{4, 1, 1}, 1000},
       {{8, 2, 8}, 10'000},   {{16, 1, 4}, 1000},   {{16, 16, 1}, 10'000}, {{16, 64, 2}, 1000},
       {{1, 12, 6}, 30'000},  {{3, 5, 3}, 2500},    {{6, 40, 1}, 5000},    {{12, 3, 2}, 1500},
       {{1, 24, 2}, 6000},    {{2, 6, 12}, 20'000}, {{5, 1, 3}, 3000},     {{10, 32, 1}, 50'000}});

  const Load short_burst{{1, 4, 1}, 16};
  add_group(suite, "sweep-short", level, level,
            {short_burst, {{1, 16, 1}, 64}, {{2, 8, 2}, 32}, {{8, 4, 4}, 64}});
  // Speed in short bursts can be bought by spinning, so this asks what the fastest peer pays.
  Row thrift = against_peers("sweep-short/CPU at a trickle, against the fastest peer in 1x4x1",
                             "µs", trickle(short_burst.shape), ratio_of(3));
  thrift.ranked_by = bursts(short_burst).of_peers();
  suite.rows.push_back(thrift);

  add_group(suite, "sweep-work", level, level,
            {{{1, 1, 1}, 1000, Feature::plain, 1us},
             {{1, 1, 4}, 10'000, Feature::plain, 1us},
             {{4, 16, 2}, 1000, Feature::plain, 1us},
             {{1, 1, 2}, 16, Feature::plain, 100us},
             {{2, 4, 4}, 64, Feature::plain, 100us}});

  std::vector<Load> features;
  for (const Feature feature :
       {Feature::big_capture, Feature::key, Feature::weight, Feature::future, Feature::deadline,
        Feature::nearly_full, Feature::nested, Feature::permit, Feature::queued_permit,
        Feature::try_post, Feature::wait_for_room}) {
    features.push_back({{1, 1, 2}, 1000, feature});
    features.push_back({{4, 8, 4}, 1000, feature});
  }
  // A peer keeps its pool for each lane, with as many threads in all.
  features.push_back({.shape = {1, 1, 2}, .burst = 1000, .shared_workers = 2});
  features.push_back({.shape = {4, 8, 1}, .burst = 1000, .shared_workers = 8});
  add_group(suite, "sweep-features", level, level, features);
}

}  // namespace perf
