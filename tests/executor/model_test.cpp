#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <random>
#include <stop_token>
#include <string>
#include <vector>

#include "lane_model.hpp"
#include "support/rig.hpp"
#include "support/sanitizers.hpp"

namespace bulkhead::test {
namespace {

/// Applies the same random operations to a real lane and to the model. Each task waits at a gate of
/// its own, so that the run decides when it ends.
class ModelRun {
 public:
  explicit ModelRun(unsigned seed)
      : random_(seed),
        rig_({.lanes = {{.name = "db",
                         .max_concurrency = 2,
                         .queue_capacity = 3,
                         .workers = own_workers(seed),
                         .max_concurrency_ceiling = most_slots,
                         .queue_capacity_ceiling = most_places}},
              .shared_workers = most_slots - own_workers(seed)}) {}

  void step() {
    const int choice = below(100);
    if (choice < 45) {
      submit();
    } else if (choice < 50) {
      submit_in_bulk();
    } else if (choice < 75) {
      finish_one();
    } else if (choice < 85) {
      cancel_one();
    } else {
      control();
    }
    compare();
  }

  /// Ends the executor with work still in it.
  void end() {
    rig_.executor.shutdown(0s);
    for (const auto& subject : subjects_) {
      subject->gate.open();
    }
    rig_.executor.dispose();
    for (const auto& subject : subjects_) {
      subject->permit.release();
    }
    const Counts counts = rig_.counts();
    EXPECT_EQ(counts.accepted, counts.completed + counts.failed + counts.dropped) << counts;
  }

  [[nodiscard]] const std::string& history() const { return history_; }

 private:
  using State = LaneModel::State;
  enum class Call : std::uint8_t { post, run, acquire, try_post, try_run, try_acquire };
  static constexpr int most_slots = 4;
  static constexpr int most_places = 6;

  /// The real side of one of the model's entries.
  struct Subject {
    Gate gate;
    std::stop_source source;
    Permit permit;
    bool is_permit = false;
    bool throws = false;
    bool overruns = false;  // Its timeout passes as soon as it starts.
    bool has_future = false;
    std::atomic<bool> granted = false;
    std::atomic<std::optional<Reason>> told{};
  };

  static int own_workers(unsigned seed) {
    return seed % 2 == 0 ? most_slots : static_cast<int>(seed % 3);
  }
  int below(int bound) { return static_cast<int>(random_() % static_cast<unsigned>(bound)); }
  void note(const std::string& operation) { history_ += operation + "; "; }

  static Job body_of(const Subject& subject) {
    return [wait = subject.gate.task(), throws = subject.throws] {
      wait();
      if (throws) {
        throw TaskError();
      }
    };
  }

  static Reason watch(Subject& subject, Future<void> future) {
    const Reason answer = future.admission().reason();
    subject.has_future = true;
    future.on_done([&subject](Future<void> done) { subject.told = outcome(done); });
    return answer;
  }

  static Reason watch(Subject& subject, Future<Permit> future) {
    const Reason answer = future.admission().reason();
    future.on_done([&subject](Future<Permit> done) {
      subject.granted = reason_thrown_by([&] { subject.permit = done.get(); }) == Reason::none;
    });
    return answer;
  }

  /// Makes the call. `try_acquire` gives no reason, so any refusal by it is taken as `expected`.
  Reason make(Call call, Subject& subject, const TaskOptions& options, Reason expected) const {
    const Lane& lane = rig_.lane;
    switch (call) {
      case Call::post:
        return lane.post(body_of(subject), options).reason();
      case Call::try_post:
        return lane.try_post(body_of(subject), options).reason();
      case Call::run:
        return watch(subject, lane.run(body_of(subject), options));
      case Call::try_run: {
        auto future = lane.try_run(body_of(subject), options);
        return future ? watch(subject, std::move(*future)) : Reason::no_slot;
      }
      case Call::acquire:
        return watch(subject, lane.acquire(options));
      case Call::try_acquire:
        break;
    }
    std::optional<Permit> permit = lane.try_acquire(options);
    if (!permit) {
      return expected == Reason::none ? Reason::no_slot : expected;
    }
    subject.permit = std::move(*permit);
    subject.granted = true;
    return Reason::none;
  }

  /// Sometimes adds a limit. Gives the reason for which the limit ends the entry at once, if any.
  Reason add_a_limit(Call call, Subject& subject, TaskOptions& options, Reason& expected) {
    const bool accepted = expected == Reason::none;
    const int choice = below(14);
    note("limit " + std::to_string(choice));
    if (choice < 5) {
      options.stop = subject.source.get_token();
    } else {
      subject.source = std::stop_source(std::nostopstate);
    }
    if (choice == 0 && accepted) {
      subject.source.request_stop();
      expected = Reason::cancelled;
    } else if (choice == 1) {
      options.max_wait = 1h;
      options.timeout = 1h;
    } else if (choice == 2 || choice == 5) {
      options.wait_for_room = 20us;
    } else if (choice == 6 && accepted) {
      options.deadline = Clock::now();
      expected = Reason::expired;
    } else if (choice == 7 && !model_.would_start(options.weight)) {
      options.max_wait = 20us;
      return Reason::expired;
    } else if (choice == 8 && !subject.is_permit) {
      options.timeout = 20us;
      subject.overruns = true;
    } else if (choice == 8 && call == Call::try_acquire) {
      options.timeout = 20us;
      return Reason::timed_out;
    }
    return Reason::none;
  }

  void submit() {
    static constexpr std::array calls{
        Call::post,    Call::post,    Call::run,      Call::run,     Call::run,
        Call::acquire, Call::acquire, Call::try_post, Call::try_run, Call::try_acquire};
    const Call call = calls[random_() % calls.size()];
    TaskOptions options{.weight = below(3) == 0 ? 1 + below(most_slots) : 1};
    note("#" + std::to_string(subjects_.size()) + " call " +
         std::to_string(static_cast<int>(call)) + " weight " + std::to_string(options.weight));
    auto subject = std::make_unique<Subject>();
    subject->is_permit = call == Call::acquire || call == Call::try_acquire;
    subject->throws = !subject->is_permit && below(5) == 0;
    Reason expected = model_.answer(options.weight, call < Call::try_post);
    const Reason ends_at_once = add_a_limit(call, *subject, options, expected);

    const Reason answer = make(call, *subject, options, expected);
    // A task that is both too heavy and at a closed door may be told either.
    if (expected != Reason::closed || options.weight <= rig_.lane.max_concurrency()) {
      EXPECT_EQ(answer, expected);
    }
    if (answer != Reason::none) {
      model_.refuse();
      return;
    }
    model_.accept(options.weight);
    subjects_.push_back(std::move(subject));
    if (ends_at_once != Reason::none) {
      model_.end(subjects_.size() - 1,
                 ends_at_once == Reason::expired ? State::pending : State::active, ends_at_once);
    }
  }

  void submit_in_bulk() {
    note("bulk");
    std::vector<Job> tasks;
    const std::size_t first = subjects_.size();
    while (tasks.size() < 3 && model_.answer(1, true) == Reason::none) {
      model_.accept(1);
      subjects_.push_back(std::make_unique<Subject>());
      subjects_.back()->source = std::stop_source(std::nostopstate);
      tasks.push_back(body_of(*subjects_.back()));
    }
    if (tasks.size() < 3) {
      model_.refuse();
      tasks.resize(3, nothing);
    }
    EXPECT_EQ(rig_.lane.post_bulk(tasks), subjects_.size() - first);
  }

  std::optional<std::size_t> pick(State state) {
    std::vector<std::size_t> candidates;
    for (std::size_t index = 0; index < subjects_.size(); ++index) {
      if (model_.entries()[index].state == state) {
        candidates.push_back(index);
      }
    }
    if (candidates.empty()) {
      return std::nullopt;
    }
    return candidates[random_() % candidates.size()];
  }

  void finish_one() {
    if (const auto index = pick(State::active)) {
      note("finish #" + std::to_string(*index));
      Subject& subject = *subjects_[*index];
      subject.gate.open();
      subject.permit.release();
      const Reason by_itself = subject.throws ? Reason::threw : Reason::none;
      model_.end(*index, State::active, subject.overruns ? Reason::timed_out : by_itself);
    }
  }

  void cancel_one() {
    if (const auto index = pick(below(5) == 0 ? State::active : State::pending)) {
      note("cancel #" + std::to_string(*index));
      if (subjects_[*index]->source.request_stop()) {
        model_.end(*index, State::pending, Reason::cancelled);
      }
    }
  }

  void control() {
    const int choice = below(12);
    note("control " + std::to_string(choice));
    if (choice == 0) {
      EXPECT_EQ(rig_.executor.reset(), model_.reset());
    } else if (choice <= 4) {
      const int slots = 1 + below(most_slots);
      const int places = below(most_places + 1);
      note("limits " + std::to_string(slots) + " " + std::to_string(places));
      rig_.lane.set_limits({slots, places});
      model_.set_limits(slots, places);
    } else {
      const bool paused = choice == 5 || choice == 6;
      const bool closed = choice == 6 || choice == 7;
      paused ? rig_.lane.pause() : rig_.lane.resume();
      closed ? rig_.lane.close() : rig_.lane.open();
      model_.set_paused(paused);
      model_.set_closed(closed);
    }
  }

  /// Whether the entry has started, and its owner has been told, just as the model says.
  [[nodiscard]] bool agrees(std::size_t index) const {
    const Subject& subject = *subjects_[index];
    const LaneModel::Entry& entry = model_.entries()[index];
    const bool ran = entry.reason == Reason::none || entry.reason == Reason::threw ||
                     entry.reason == Reason::timed_out;
    const bool started = subject.is_permit ? subject.granted.load() : subject.gate.arrivals() == 1;
    std::optional<Reason> told;
    if (entry.state == State::ended) {
      told = entry.reason;
    } else if (entry.state == State::active && subject.overruns) {
      told = Reason::timed_out;
    }
    return started == (entry.state != State::pending && ran) &&
           (!subject.has_future || subject.told.load() == told);
  }

  [[nodiscard]] bool has_caught_up() const {
    std::uint64_t overrunning = 0;
    for (std::size_t index = 0; index < subjects_.size(); ++index) {
      if (!agrees(index)) {
        return false;
      }
      const bool active = model_.entries()[index].state == State::active;
      overrunning += active && subjects_[index]->overruns ? 1 : 0;
    }
    const LaneStats stats = rig_.stats();
    return counts_of(stats) == model_.counts() && stats.overrunning == overrunning &&
           stats.slots_in_use == model_.slots_in_use();
  }

  /// Workers and timers act by themselves, so the real lane gets time to reach the model's state.
  void compare() const {
    const Counts expected = model_.counts();
    ASSERT_TRUE(eventually([this] { return has_caught_up(); }))
        << "real: " << rig_.counts() << "\nmodel: " << expected;
    EXPECT_EQ(rig_.lane.active(), expected.active);
    EXPECT_EQ(rig_.lane.pending(), expected.pending);
    EXPECT_EQ(rig_.lane.is_full(), model_.answer(1, true) == Reason::queue_full);
    const bool idle = expected.active + expected.pending == 0;
    EXPECT_EQ(rig_.executor.drain_for(idle ? patience : 0s), idle);
  }

  std::mt19937 random_;
  std::string history_;
  LaneModel model_{2, 3};
  Rig rig_;
  std::vector<std::unique_ptr<Subject>> subjects_;
};

TEST(Model, RandomOperationsDoWhatASingleThreadedLaneWould) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    ModelRun run(seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) {
      run.step();
    }
    run.end();
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ": " << run.history();
  }
}

}  // namespace
}  // namespace bulkhead::test
