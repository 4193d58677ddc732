#include "io/json.hpp"

#include "io/input.hpp"
#include "text/format.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <climits>
#include <set>
#include <stdexcept>
#include <type_traits>

namespace bulkhead::cli {
namespace {

using Json = nlohmann::json;

/// Valid JSON that is not what was expected, or is over a limit.
struct BadResult : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// nlohmann's message without its id in front, and without the text that it quotes at the end.
std::string cause_of(const Json::exception& error) {
  const std::string_view message = error.what();
  const std::size_t start = message.find(' ') + 1;
  return std::string(message.substr(start, message.find(';') - start));
}

/// Results from earlier releases lack these fields, which then keep their default values.
bool is_optional_field(std::string_view name) {
  static const std::set<std::string_view> names{
      "goodput_per_second", "has_goals",     "is_simulated",     "limit",
      "refused_by",         "tenant_labels", "tenant_timelines", "is_fair",
      "has_target_wait",    "is_adaptive",   "key_refused",      "wait_seconds",
      "usual_run_seconds"};
  return names.contains(name);
}

/// nlohmann converts numbers with a plain cast, so this checks their range first.
template <class T>
void read_field(const Json& object, const char* name, T& field) {
  if (!object.contains(name) && is_optional_field(name)) {
    return;
  }
  try {
    const Json& value = object.at(name);
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      const double most = std::is_same_v<T, int> ? INT_MAX : max_input_number;
      const std::optional<double> number = in_range(value.get<double>(), most);
      field = static_cast<T>(number.value_or(0));
      if (number != static_cast<double>(field)) {
        throw BadResult(fmt::format("expected a {}number from 0 to {}, not {}",
                                    std::is_integral_v<T> ? "whole " : "", most, value.dump()));
      }
    } else {
      value.get_to(field);
    }
  } catch (const Json::exception& error) {
    throw BadResult(fmt::format("{}: {}", name, cause_of(error)));
  } catch (const BadResult& error) {
    throw BadResult(fmt::format("{}: {}", name, error.what()));
  }
}

/// Refuses a document whose tree would take too much memory, before the tree is built.
class LimitCheck : public Json::json_sax_t {
 public:
  explicit LimitCheck(const JsonLimits& limits) : limits_(limits) {}

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(number_integer_t /*value*/) override { return count_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return count_value();
  }
  bool string(string_t& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    throw BadResult(cause_of(error));
  }

 private:
  static void require(std::size_t count, std::size_t limit, std::string_view unit) {
    if (count > limit) {
      throw BadResult(fmt::format("it passes the limit of {} {}",
                                  number_text(static_cast<double>(limit)), unit));
    }
  }

  bool count_value() {
    if (!item_counts_.empty()) {
      require(++item_counts_.back(), limits_.items, "items in a list or object");
    }
    require(++values_, limits_.values, "values");
    return true;
  }

  bool enter() {
    count_value();
    item_counts_.push_back(0);
    require(item_counts_.size(), limits_.depth, "levels of nesting");
    return true;
  }

  bool leave() {
    item_counts_.pop_back();
    return true;
  }

  JsonLimits limits_;
  std::vector<std::size_t> item_counts_;  // One for each open list or object.
  std::size_t values_ = 0;
};

/// The advisor divides by a lane's mean weight.
void check_weights(const Observation& observation) {
  for (const LaneLoad& lane : observation.lanes) {
    if (lane.traffic.weight < 1 || lane.hot_key_traffic.weight < 1) {
      throw BadResult("lane " + lane.name + " has a weight below 1");
    }
  }
}

}  // namespace

// As NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE, but reading through `read_field`.
#define BULKHEAD_READ_FIELD(field) read_field(object, #field, target.field);
#define BULKHEAD_WRITE_FIELD(field) object[#field] = source.field;
#define BULKHEAD_STORED_TYPE(Type, ...)                                          \
  void to_json(Json& object, const Type& source) {                               \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(BULKHEAD_WRITE_FIELD, __VA_ARGS__)) \
  }                                                                              \
  void from_json(const Json& object, std::add_lvalue_reference_t<Type> target) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(BULKHEAD_READ_FIELD, __VA_ARGS__))  \
  }

BULKHEAD_STORED_TYPE(Refusals, reason, count)
BULKHEAD_STORED_TYPE(Outcomes, name, offered, completed, refused, dropped, timed_out, per_second,
                     p50_seconds, p99_seconds, goodput_per_second, refused_by)
BULKHEAD_STORED_TYPE(Timeline, lane, p99_seconds, queue_depth, refusals_per_second,
                     goodput_per_second, limit)
BULKHEAD_STORED_TYPE(Run, name, threads, busy_threads, generator_lag_p99_seconds, total, lanes,
                     tenants, timelines, tenant_timelines)
BULKHEAD_STORED_TYPE(Size, max_concurrency, workers, queue_capacity)
BULKHEAD_STORED_TYPE(Traffic, tasks, run_seconds, cpu_seconds, weight, heaviest_weight,
                     max_wait_seconds)
BULKHEAD_STORED_TYPE(LaneLoad, name, is_partition, is_folded, is_halted, size, traffic, refused,
                     expired, too_heavy, peak_slots, peak_backlog, oldest_running_seconds, hot_key,
                     hot_key_traffic, is_fair, has_target_wait, is_adaptive, limit, key_refused,
                     wait_seconds, usual_run_seconds)
BULKHEAD_STORED_TYPE(Observation, executor, seconds, cpus, partitions, shared_workers, lanes)
BULKHEAD_STORED_TYPE(LoadResult, title, configuration, tenant_lanes, runs, observation,
                     tenant_labels, has_goals, is_simulated)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaneView, executor, lane, state, slots_in_use, max_concurrency,
                                   pending, queue_capacity, completed_per_second,
                                   refused_per_second, dropped_per_second, failed_per_second,
                                   wait_p99_seconds, run_p99_seconds, oldest_waiting_seconds,
                                   hottest_key_share, limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Culprit, kind, executor, lane, text, key, label, age_seconds,
                                   thread)
BULKHEAD_STORED_TYPE(KeyStatus, key, active, pending, refused)
BULKHEAD_STORED_TYPE(HotKeyStatus, key, share)
BULKHEAD_STORED_TYPE(LaneStatus, name, trouble, slots_in_use, limit, pending, refused, dropped,
                     failed, keys, hot_keys)
BULKHEAD_STORED_TYPE(TaskStatus, lane, key, label, age_seconds, thread, in_callback, stuck)
BULKHEAD_STORED_TYPE(ExecutorStatus, name, lanes, running)
BULKHEAD_STORED_TYPE(StatusPage, executors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, kind, lane, headline, evidence, remedy)

namespace {

std::string to_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

Json parse_within(const std::string& text, const JsonLimits& limits) {
  LimitCheck check(limits);
  Json::sax_parse(text, &check);
  return Json::parse(text);
}

}  // namespace

std::string json_text(const LoadResult& result) { return to_line(result); }

std::string json_text(const std::vector<LaneView>& lanes, const std::vector<Culprit>& culprits) {
  return to_line({{"lanes", lanes}, {"culprits", culprits}});
}

std::string json_text(const Advice& advice, const std::string& toml) {
  return to_line({{"findings", advice.findings}, {"toml", toml}});
}

LoadResult parse_load_result(const std::string& text, const std::string& source,
                             const JsonLimits& limits) {
  try {
    LoadResult result = parse_within(text, limits).get<LoadResult>();
    check_weights(result.observation);
    return result;
  } catch (const BadResult& error) {
    throw std::runtime_error(source + ": not a result of `bulkhead load`: " + error.what());
  }
}

StatusPage parse_status(const std::string& text, const std::string& source) {
  try {
    return parse_within(text, {}).get<StatusPage>();
  } catch (const BadResult& error) {
    throw std::runtime_error(source + ": not a bulkhead status page: " + error.what());
  }
}

}  // namespace bulkhead::cli
