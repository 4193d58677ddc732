// A fair lane against a plain statement of its rules, over seeded operations.
//
// Every entry is a permit, so the test chooses when each ends. The model decides every admission.
// Where several keys may take a slot, it checks that the rules allow the lane's choice.

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <stop_token>

#include "fair_lane.hpp"

namespace bulkhead::test {
namespace {

struct ModelEntry {
  int key = 0;
  int priority = 0;
  std::optional<std::uint64_t> strand{};
  Clock::time_point expires = Clock::time_point::max();
  std::stop_source stop{};
  bool holds_slot = false;
  std::optional<Permit> permit{};
  std::optional<Reason> dropped{};
};

class FairModel {
 public:
  explicit FairModel(unsigned seed) : random_(seed) {
    options_.lanes[0].max_concurrency_ceiling = most_slots;
    options_.lanes[0].queue_capacity_ceiling = most_places;
    draw_limits();
    executor_.emplace(options_);
  }

  void step() {
    const int choice = below(100);
    if (choice < 50) {
      submit();
    } else if (choice < 80) {
      release_one();
    } else if (choice < 88) {
      cancel_one();
    } else if (choice < 96) {
      advance();
    } else if (choice < 98) {
      draw_limits();
      executor_->reconfigure(options_);
    } else {
      is_paused_ = !is_paused_;
      is_paused_ ? lane().pause() : lane().resume();
    }
    executor_->run_ready();
    follow_grants();
    compare_counts();
  }

  void finish() {
    lane().resume();
    is_paused_ = false;
    for (follow_grants(); !entries_.empty() && !testing::Test::HasFailure(); follow_grants()) {
      release_one();
    }
    compare_counts();
  }

 private:
  static constexpr int most_slots = 9;
  static constexpr int most_places = 16;
  static constexpr int keys = 5;
  static constexpr int any_key = -1;

  int below(int bound) { return static_cast<int>(random_() % bound); }
  [[nodiscard]] Lane lane() const { return executor_->lane(0); }
  [[nodiscard]] const LaneOptions& limits() const { return options_.lanes[0]; }

  void draw_limits() {
    LaneOptions& limits = options_.lanes[0];
    limits.max_concurrency = 1 + below(most_slots);
    limits.queue_capacity = below(4) == 0 ? 0 : below(most_places + 1);
    limits.per_key = {};
    if (below(3) == 0) {
      limits.per_key.max_concurrency = 1 + below(limits.max_concurrency);
    }
    if (below(3) == 0) {
      limits.per_key.queue_capacity = below(limits.queue_capacity + 1);
    }
  }

  [[nodiscard]] int count(int key, bool holds_slot) const {
    return static_cast<int>(std::ranges::count_if(entries_, [&](const ModelEntry& entry) {
      return (key == any_key || entry.key == key) && entry.holds_slot == holds_slot;
    }));
  }
  [[nodiscard]] int open_slots() const { return is_paused_ ? 0 : limits().max_concurrency; }

  [[nodiscard]] bool may_take_slot(int key) const {
    const int free = open_slots() - count(any_key, true);
    return free > 0 && count(key, true) < limits().per_key.max_concurrency.value_or(free);
  }

  [[nodiscard]] bool is_behind_its_strand(const ModelEntry& entry) const {
    const auto head = std::ranges::find_if(entries_, [&](const ModelEntry& other) {
      return other.key == entry.key && other.strand == entry.strand;
    });
    return entry.strand && head != entries_.end() && &*head != &entry;
  }

  // The entry that would take the key's next slot.
  ModelEntry* next_of(int key) {
    ModelEntry* best = nullptr;
    for (ModelEntry& entry : entries_) {
      if (entry.key == key && !entry.holds_slot && !is_behind_its_strand(entry) &&
          (best == nullptr || entry.priority > best->priority)) {
        best = &entry;
      }
    }
    return best;
  }

  [[nodiscard]] Reason admission_of(const ModelEntry& entry) const {
    const int free_places = limits().queue_capacity - count(any_key, false);
    const int free_slots = std::max(open_slots() - count(any_key, true), 0);
    if (may_take_slot(entry.key) && !is_behind_its_strand(entry)) {
      // A queue that is above a lowered bound counts against the free slots.
      return free_slots + free_places > 0 ? Reason::none : Reason::queue_full;
    }
    if (free_places <= 0) {
      return Reason::queue_full;
    }
    return count(entry.key, false) < limits().per_key.queue_capacity.value_or(free_places)
               ? Reason::none
               : Reason::key_full;
  }

  void submit() {
    ModelEntry drawn{.key = std::min(below(keys), below(keys)), .priority = below(4) / 2};
    TaskOptions options{.stop = drawn.stop.get_token(), .priority = drawn.priority};
    if (below(2) == 0) {
      options.strand = drawn.strand = below(3);
    }
    if (below(4) == 0) {
      const std::chrono::milliseconds max_wait(1 + below(8));
      options.max_wait = max_wait;
      drawn.expires = executor_->now() + max_wait;
    }
    const Reason expected = admission_of(drawn);
    Future<Permit> future = lane().acquire(drawn.key, options);
    ASSERT_EQ(future.admission().reason(), expected);
    if (expected == Reason::none) {
      std::move(future).on_done(
          [&entry = entries_.emplace_back(std::move(drawn))](Future<Permit> done) {
            try {
              entry.permit = done.get();
            } catch (const Error& error) {
              entry.dropped = error.reason();
            }
          });
    }
  }

  std::list<ModelEntry>::iterator pick(bool holds_slot) {
    int skip = below(std::max(count(any_key, holds_slot), 1));
    return std::ranges::find_if(entries_, [&](const ModelEntry& entry) {
      return entry.holds_slot == holds_slot && skip-- == 0;
    });
  }

  void release_one() {
    if (const auto entry = pick(true); entry != entries_.end()) {
      entries_.erase(entry);
    }
  }

  void cancel_one() {
    if (const auto entry = pick(false); entry != entries_.end()) {
      entry->stop.request_stop();
      ASSERT_EQ(entry->dropped, Reason::cancelled);
      entries_.erase(entry);
    }
  }

  // An entry that is due is dropped even if an earlier drop gives it a slot at that moment.
  void advance() {
    executor_->advance(1ms);
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const bool is_due = !entry->holds_slot && entry->expires <= executor_->now();
      ASSERT_EQ(entry->dropped, is_due ? std::optional(Reason::expired) : std::nullopt);
      entry = is_due ? entries_.erase(entry) : std::next(entry);
    }
  }

  // The lane's new grants must be allowed in some order, and must leave nobody who could start.
  // A key must get its last slot while more are free than it then holds, so the key that ends with
  // most goes first.
  void follow_grants() {
    for (;;) {
      ModelEntry* granted = nullptr;
      for (int key = 0; key < keys; ++key) {
        ModelEntry* next = next_of(key);
        if (next != nullptr && next->permit &&
            (granted == nullptr || count(key, true) + new_grants(key) >
                                       count(granted->key, true) + new_grants(granted->key))) {
          granted = next;
        }
      }
      if (granted == nullptr) {
        break;
      }
      ASSERT_TRUE(may_take_slot(granted->key));
      granted->holds_slot = true;
    }
    for (int key = 0; key < keys; ++key) {
      ASSERT_EQ(new_grants(key), 0) << "key " << key << " started out of order";
      ASSERT_FALSE(next_of(key) != nullptr && may_take_slot(key)) << "key " << key << " is held up";
    }
  }

  [[nodiscard]] int new_grants(int key) const {
    return static_cast<int>(std::ranges::count_if(entries_, [&](const ModelEntry& entry) {
      return entry.key == key && entry.permit && !entry.holds_slot;
    }));
  }

  void compare_counts() const {
    using Holdings = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;
    Holdings expected;
    for (const ModelEntry& entry : entries_) {
      auto& [active, pending] = expected[std::to_string(entry.key)];
      ++(entry.holds_slot ? active : pending);
    }
    Holdings seen;
    for (const KeyStats& key : lane().keys()) {
      seen[key.key] = {key.active, key.pending};
    }
    EXPECT_EQ(seen, expected);
    EXPECT_EQ(static_cast<int>(lane().active()), count(any_key, true));
    EXPECT_EQ(static_cast<int>(lane().pending()), count(any_key, false));
  }

  std::mt19937 random_;
  Options options_ = one_fair_lane(1, 1);
  std::optional<ManualExecutor> executor_;
  std::list<ModelEntry> entries_;  // In order of submission.
  bool is_paused_ = false;
};

TEST(FairModel, AgreesWithTheLane) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    FairModel model(seed);
    for (int step = 0; step < 300; ++step) {
      model.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    model.finish();
  }
}

}  // namespace
}  // namespace bulkhead::test
