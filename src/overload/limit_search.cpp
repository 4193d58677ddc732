#include "overload/limit_search.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace bulkhead::detail {
namespace {

// The least gain in log throughput, for each gain in log limit, that is worth the slots.
constexpr double least_elasticity = 0.2;
// A probe that is still undecided ends after this long, if it has enough samples.
constexpr double probe_length = 200 * millisecond;
// Enough samples give a window's log throughput this variance: an error of an eighth.
constexpr double usable_variance = 1.0 / 64;

}  // namespace

void LimitSearch::restart(int limit) noexcept {
  goes_up_ = limit_ != 0 && limit > limit_;  // It may have been raised because it can go no lower.
  move_to(limit);
  base_limit_ = limit;
  base_ = {};
  base_length_ = 0;
}

void LimitSearch::move_to(int limit) noexcept {
  unsettled_ = std::max(limit, limit_);
  limit_ = limit;
  window_ = {};
}

std::int64_t LimitSearch::round_size() const noexcept {
  // Each round takes the lane's lock, so it lasts this long even if the tasks are tiny.
  constexpr double shortest_round = millisecond;
  constexpr double fewest_tasks = 24;  // Fewer would hide rare long tasks from `note_noise`.
  constexpr double most_turns = 4096;
  const double turns = last_pace_ > 0 ? shortest_round / (last_pace_ * limit_) : 1;
  return std::max<std::int64_t>(
      unsettled_, limit_ * static_cast<std::int64_t>(
                               std::clamp(turns, std::ceil(fewest_tasks / limit_), most_turns)));
}

void LimitSearch::add(const Round& round, const Bounds& bounds) noexcept {
  assert(round.ended > 0 && round.failed <= round.ended && round.length > 0);
  if (unsettled_ > 0) {
    unsettled_ = 0;
    return;
  }
  note_noise(round);
  window_.length += static_cast<double>(round.length);
  window_.ended += static_cast<double>(round.ended);
  window_.succeeded += static_cast<double>(round.ended - round.failed);
  window_.rounds += 1;
  window_.saturated_rounds += round.is_saturated ? 1 : 0;
  // Run times are skewed, so a few samples may miss the long tasks and look far too good.
  if (noise_ / window_.ended > 2 * usable_variance) {
    return;
  }
  if (limit_ == base_limit_) {
    review_base(bounds);
  } else {
    review_probe(bounds);
  }
}

// Neighbouring rounds differ by noise alone, but for a rare real change, whose effect is capped.
void LimitSearch::note_noise(const Round& round) noexcept {
  constexpr int memory = 32;
  constexpr int first_guess_weight = 3;
  const auto ended = static_cast<double>(round.ended);
  const double pace = static_cast<double>(round.length) / ended;
  if (window_.rounds > 0 && round.is_saturated) {
    const double difference = std::log(pace / last_pace_);
    const double sample = std::min(ended * difference * difference / 2, 8 * noise_ + 0.5);
    noise_samples_ = std::min(noise_samples_ + 1, memory);
    noise_ += (sample - noise_) / (noise_samples_ + first_guess_weight);
  }
  last_pace_ = pace;
}

// Of the window's log throughput.
double LimitSearch::variance(const Window& window) const noexcept {
  constexpr double least = 1e-4;
  const double from_failures = 1 / (window.succeeded + 1) - 1 / (window.ended + 1);
  return noise_ / window.ended + (window.succeeded > 0 ? from_failures : 0) + least;
}

// Whether the throughput at the base is no longer what it was.
bool LimitSearch::has_changed() const noexcept {
  if (base_.rounds == 0) {
    return false;
  }
  const double change = std::abs(std::log(window_.throughput() / base_.throughput()));
  return change > 0.25 + 3 * std::sqrt(variance(window_) + variance(base_));
}

// The smallest whose effect a probe can tell from noise.
double LimitSearch::smallest_step() const noexcept {
  const double samples = probe_length * base_.ended / base_.length;
  return std::clamp(3 * std::sqrt(noise_ / samples), 1.0 / 16, 1.0 / 5);
}

void LimitSearch::review_base(const Bounds& bounds) noexcept {
  if (has_changed() && window_.is_saturated()) {
    step_ = 1;
    goes_up_ = window_.throughput() > base_.throughput();
  } else if (window_.length < base_length_ ||
             (noise_ / window_.ended > usable_variance && window_.length < 60 * second)) {
    return;
  }
  base_ = window_;
  window_ = {};
  // A queue that lasts for a round or two may be a burst, which a lower limit would make worse.
  const bool is_overloaded = base_.is_saturated() && base_.length >= probe_length / 2;
  if (!base_.is_saturated()) {
    goes_up_ = true;
  }
  if (is_overloaded || (base_.saturated_rounds > 0 && limit_ < bounds.most)) {
    start_probe(bounds);
  } else {
    base_length_ = probe_length / 2;
  }
}

void LimitSearch::start_probe(const Bounds& bounds) noexcept {
  if (base_limit_ >= bounds.most || base_limit_ <= bounds.least) {
    goes_up_ = base_limit_ < bounds.most;
  }
  step_ = std::max(step_, smallest_step());
  const double change = base_limit_ * (goes_up_ ? step_ : step_ / (1 + step_));
  const int slots = std::max(static_cast<int>(std::lround(change)), bounds.least_step);
  move_to(std::clamp(base_limit_ + (goes_up_ ? slots : -slots), bounds.least, bounds.most));
}

void LimitSearch::review_probe(const Bounds& bounds) noexcept {
  const double error = std::sqrt(variance(window_) + variance(base_));
  const bool has_no_success = window_.succeeded + base_.succeeded == 0;
  const double gain = has_no_success ? 0 : std::log(window_.throughput() / base_.throughput());
  // A higher limit that meets all of the demand cannot show a gain, and only has to do no harm.
  const bool meets_demand = goes_up_ && !window_.is_saturated() && !has_no_success;
  const double price = least_elasticity * std::log(static_cast<double>(limit_) / base_limit_);
  const double score = (gain - price) / error;
  const bool is_over = window_.length >= probe_length && noise_ / window_.ended <= usable_variance;
  if (std::abs(score) < 3 && !is_over) {
    return;
  }
  // Luck must not lower the limit, because at a lower one samples come too slowly to undo it.
  const double least_score = goes_up_ ? 0 : 0.75;
  if (score > least_score || (meets_demand && gain > -error) || (has_no_success && !goes_up_)) {
    base_limit_ = limit_;
    base_ = window_;
    base_length_ = 0;
    step_ = std::min(2 * step_, 1.0);
    // A narrow win may be luck, or the peak may be near, so only a clear one is followed at once.
    if (score >= 1.5 && window_.is_saturated() && limit_ > bounds.least && limit_ < bounds.most) {
      start_probe(bounds);
    }
    return;
  }
  // Near the peak every probe costs throughput, so most of the time is spent at the base.
  const bool is_near_peak = step_ <= smallest_step() * 1.5;
  base_length_ =
      is_near_peak || base_limit_ == bounds.most ? std::max(3 * window_.length, probe_length) : 0;
  step_ = step_ / 2;
  goes_up_ = !goes_up_;
  move_to(base_limit_);
}

}  // namespace bulkhead::detail
