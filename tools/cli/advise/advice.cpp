#include "advise/advice.hpp"

#include "advise/safeguards.hpp"
#include "advise/sizing.hpp"
#include "text/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <unordered_set>

namespace bulkhead::cli {
namespace {

using Lanes = std::vector<LaneLoad>;

double tasks_in(const Observation& observation) {
  double tasks = 0;
  for (const LaneLoad& lane : observation.lanes) {
    tasks += lane.traffic.tasks;
  }
  return tasks;
}

/// Adds the culprit to the evidence, unless that is already as long as anyone would read.
void cite(Finding& finding, const Culprit& culprit) {
  constexpr std::size_t enough_bytes = 400;
  if (finding.evidence.size() < enough_bytes) {
    finding.evidence += (finding.evidence.empty() ? "" : " ") + culprit.text;
  }
}

/// One finding for each lane that has stuck tasks, and one if those hold every shared worker.
/// Removes from `lanes` those whose counters show the hang, and not their load.
void report_stuck(const Observation& observation, Lanes& lanes, std::vector<Finding>& findings) {
  for (const Culprit& culprit : observation.culprits) {
    if (culprit.kind == "shared_workers_stuck") {
      findings.push_back({culprit.kind, "", "The shared workers are stuck.", culprit.text,
                          "More would get stuck too. Give the tasks a timeout, keep the slots of "
                          "lanes that may hang below shared_workers, and give lanes that must "
                          "always run a worker of their own."});
      std::erase_if(lanes, [&](const LaneLoad& lane) { return borrows(lane, observation); });
    } else if (culprit.kind == "stuck") {
      auto finding = std::ranges::find(findings, culprit.lane, &Finding::lane);
      if (finding == findings.end()) {
        finding = findings.insert(
            finding, {culprit.kind, culprit.lane, "Lane " + short_name(culprit.lane) + " is stuck.",
                      "", "Find what those tasks wait for, and give them a timeout."});
      }
      cite(*finding, culprit);
    }
  }
  std::erase_if(lanes, [](const LaneLoad& lane) { return lane.is_stuck && !lane.is_folded; });
}

/// If there are too few shared workers, removes from `lanes` those that have no other problem.
void size_shared_workers(const Observation& observation, Lanes& lanes, Advice& advice) {
  double demand = 0;
  double lost = 0;
  for (const LaneLoad& lane : lanes) {
    if (borrows(lane, observation) && !lane.is_halted) {
      const double threads = lane.traffic.thread_seconds() / observation.seconds;
      demand +=
          std::max(0.0, std::min<double>(threads, lane.size.max_concurrency) - lane.size.workers);
      lost += lane.lost();
    }
  }
  if (demand <= saturation * observation.shared_workers ||
      capacity_for(demand) <= observation.shared_workers) {
    return;
  }
  advice.shared_workers = capacity_for(demand);
  advice.findings.push_back(
      {"too_small", "", "There are too few shared workers.",
       fmt::format(
           "The lanes that borrow need {} on average, and there are {}. They lost {} tasks.",
           number_text(demand), observation.shared_workers, number_text(lost)),
       fmt::format("Change shared_workers from {} to {}.", observation.shared_workers,
                   *advice.shared_workers)});
  std::erase_if(lanes, [&](const LaneLoad& lane) {
    return borrows(lane, observation) && !is_overloaded(lane, observation);
  });
}

double demand_of(const LaneLoad& lane) { return lane.traffic.slot_seconds(); }

/// The lower median of the partitions' demands, so that one of two partitions can count as hot.
double median_demand(const Lanes& partitions) {
  std::vector<double> demands(partitions.size());
  std::ranges::transform(partitions, demands.begin(), demand_of);
  std::sort(demands.begin(), demands.end());
  return demands[(demands.size() - 1) / 2];
}

double hot_key_share(const LaneLoad& lane) {
  return std::min(1.0, ratio(lane.hot_key_traffic.slot_seconds(), demand_of(lane)));
}

/// Whether one key makes half the demand of a lane that is in trouble.
bool is_flooded(const LaneLoad& lane, const Observation& observation) {
  return !lane.is_halted && lane.traffic.tasks >= min_tasks && hot_key_share(lane) >= 0.5 &&
         (loses_tasks(lane) || lane.key_refused > 0 || is_overloaded(lane, observation));
}

/// Leaves the lane with the load that it has to be sized for once it is fair. A fair lane holds the
/// flood to half its slots, so the other keys must fit in the other half.
void contain_flood(LaneLoad& lane, std::vector<Finding>& findings, const Observation& observation) {
  const double share = hot_key_share(lane);
  if (!lane.is_fair) {
    const std::string key = lane.hot_key.empty() ? "One key" : "Key " + key_text(lane.hot_key);
    findings.push_back(
        {"hot_key", lane.name, fmt::format("{} floods {}.", key, short_name(lane.name)),
         fmt::format("{} The key makes {} of that load.", load_evidence(lane, observation),
                     percent_text(share)),
         "Set fair = true. The key then gets at most half the lane, and its excess is refused "
         "without harm to other keys. To serve all of it, pin it to a lane of its own."});
  }
  lane.traffic.tasks *= 2 * (1 - share);
  lane.refused = lane.expired = lane.key_refused = lane.over_budget = 0;
  lane.peak_backlog = lane.wait_seconds = 0;
  lane.peak_slots = lane.size.workers;
}

LaneChange change_for(const LaneLoad& lane, const std::string& subject,
                      const Observation& observation, std::vector<Finding>& findings) {
  const Size size =
      is_congested(lane, observation) ? lane.size : size_lane(lane, subject, observation, findings);
  return {lane.name, lane.size, size, safeguards_for(lane, size, subject, observation, findings)};
}

/// What a fair lane refuses as `key_full` is beyond its key's part, and so is not demand.
void discount_key_refusals(LaneLoad& lane) {
  lane.traffic.tasks = std::max(0.0, lane.traffic.tasks - lane.key_refused);
}

void advise_on_named(LaneLoad lane, const Observation& observation, Advice& advice) {
  // A lane with only one key was made for that key, and is sized for it.
  const bool flooded = is_flooded(lane, observation) && (lane.is_fair || hot_key_share(lane) < 1);
  if (flooded) {
    contain_flood(lane, advice.findings, observation);
  }
  discount_key_refusals(lane);
  LaneChange change =
      change_for(lane, "Lane " + short_name(lane.name), observation, advice.findings);
  change.safeguards.fair = flooded && !lane.is_fair;
  if (change.changes_anything()) {
    advice.lanes.push_back(change);
  }
}

/// The partitions share their options, so the busiest one decides them.
void advise_on_partitions(Lanes partitions, const Observation& observation, Advice& advice) {
  // Partitions that are all as busy have too little room, whichever keys they hold.
  const double usual_demand = partitions.size() > 1 ? median_demand(partitions) : 0;
  bool needs_fairness = false;
  double peak_slots = 0;
  for (LaneLoad& partition : partitions) {
    if (is_flooded(partition, observation) &&
        (partition.is_fair || demand_of(partition) > 2 * usual_demand)) {
      needs_fairness = !partition.is_fair;
      contain_flood(partition, advice.findings, observation);
    }
    discount_key_refusals(partition);
    peak_slots = std::max(peak_slots, partition.peak_slots);
  }
  LaneLoad busiest = std::ranges::max(partitions, {}, [&](const LaneLoad& lane) {
    return std::tuple(is_overloaded(lane, observation), loses_tasks(lane), lane.too_heavy > 0,
                      demand_of(lane));
  });
  // A partition that was not seen may need all its threads.
  const bool saw_all = std::ssize(partitions) == observation.partitions;
  busiest.peak_slots = saw_all ? peak_slots : busiest.size.workers;

  const std::string subject = fmt::format("Each partition, going by {},", short_name(busiest.name));
  LaneChange change = change_for(busiest, subject, observation, advice.findings);
  change.safeguards.fair = needs_fairness;
  if (change.changes_anything()) {
    advice.each = change;
  }
}

Finding about_folded(const LaneLoad& folded, const Observation& observation) {
  Finding finding{"folded", folded.name, "Lanes that have no series of their own lose tasks.",
                  fmt::format("Together they lost {} of {}.", number_text(folded.lost()),
                              number_text(folded.traffic.tasks)),
                  "The server's status page names them. To have one sized, add its name to "
                  "ExportOptions::keep."};
  std::unordered_set<std::string_view> named;
  for (const Culprit& culprit : observation.culprits) {
    if (culprit.kind == "folded") {
      named.insert(culprit.lane);
      cite(finding, culprit);
      finding.remedy =
          "If one key floods such a lane, set fair = true there. Otherwise raise its "
          "max_concurrency, or add its name to ExportOptions::keep to have it sized.";
    } else if (culprit.kind == "hot_key" && named.contains(culprit.lane)) {
      cite(finding, culprit);
    }
  }
  return finding;
}

}  // namespace

Advice advise(const Observation& observation) {
  Advice advice;
  Lanes lanes = observation.lanes;
  report_stuck(observation, lanes, advice.findings);
  if (const double tasks = tasks_in(observation); tasks < min_tasks || observation.seconds <= 0) {
    if (!advice.findings.empty()) {
      return advice;
    }
    throw std::runtime_error(fmt::format(
        "too little traffic to judge by: {} tasks in {}, and advice needs {}; watch for longer",
        number_text(tasks), time_text(observation.seconds), min_tasks));
  }
  size_shared_workers(observation, lanes, advice);

  Lanes partitions;
  for (const LaneLoad& lane : lanes) {
    if (lane.is_folded) {
      if (loses_tasks(lane)) {
        advice.findings.push_back(about_folded(lane, observation));
      }
    } else if (lane.is_partition) {
      partitions.push_back(lane);
    } else {
      advise_on_named(lane, observation, advice);
    }
  }
  if (!partitions.empty()) {
    advise_on_partitions(std::move(partitions), observation, advice);
  }
  return advice;
}

}  // namespace bulkhead::cli
