#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace bulkhead::model {

/// Makes every decision of an execution, and so decides which executions are tried.
///
/// Option 0 is the ordinary course: the running thread goes on, and a load sees the latest value.
/// Any other is a departure. First come all executions with up to `departures` of them, depth
/// first, and then `samples` seeded random ones, which have many.
class Explorer {
 public:
  Explorer(int departures, std::uint64_t samples) : departures_(departures), samples_(samples) {}

  unsigned choose(unsigned options) { return sampling() ? draw(options) : follow_path(options); }

  /// As `choose`, for a decision that comes at every step.
  unsigned choose_seldom(unsigned options) {
    if (!sampling()) {
      return follow_path(options);
    }
    return options > 1 && draw(mean_run_) == 0 ? 1 + draw(options - 1) : 0;
  }

  /// Moves on to the next execution. False if there is none.
  bool advance() {
    if (!sampling()) {
      ++enumerated_;
      if (next_path()) {
        return true;
      }
    }
    if (sampled_ == samples_) {
      return false;
    }
    // Some faults need threads in lockstep, and others a thread that stands still for long.
    constexpr std::array<unsigned, 4> mean_runs{3, 8, 24, 64};
    mean_run_ = mean_runs[++sampled_ % mean_runs.size()];
    return true;
  }

  [[nodiscard]] std::uint64_t enumerated() const { return enumerated_; }
  [[nodiscard]] std::uint64_t sampled() const { return sampled_; }

 private:
  struct Decision {
    unsigned taken;
    unsigned options;
  };

  [[nodiscard]] bool sampling() const { return sampled_ > 0; }
  unsigned draw(unsigned options) { return random_() % options; }

  unsigned follow_path(unsigned options) {
    if (options < 2) {
      return 0;
    }
    if (position_ == path_.size()) {
      if (departed_ == departures_) {
        return 0;
      }
      path_.push_back({0, options});
    }
    return path_[position_++].taken;
  }

  bool next_path() {
    position_ = 0;
    for (; !path_.empty(); path_.pop_back(), --departed_) {
      if (Decision& last = path_.back(); ++last.taken < last.options) {
        departed_ += last.taken == 1 ? 1 : 0;
        return true;
      }
    }
    return false;
  }

  int departures_;
  std::uint64_t samples_;
  std::vector<Decision> path_;
  std::size_t position_ = 0;
  int departed_ = 0;
  std::uint64_t enumerated_ = 0;
  std::uint64_t sampled_ = 0;
  unsigned mean_run_ = 1;
  std::minstd_rand random_;
};

}  // namespace bulkhead::model
