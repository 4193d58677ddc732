#include "metrics/hot_keys.hpp"

#include "routing/hash.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <string>

namespace bulkhead::detail {
namespace {

constexpr Nanos half_life = 30 * second;

}  // namespace

void HotKeys::add(std::string_view key, unsigned shift, Nanos time) noexcept {
  const std::uint64_t hash = hash_of(key);
  if (in_use_.exchange(true, acquiring)) {
    return;
  }
  fade(time);
  auto* tally = std::ranges::find(tallies_, hash, &Tally::hash);
  if (tally == tallies_.end()) {
    tally = std::ranges::min_element(tallies_, {}, &Tally::count);
    *tally = {hash, tally->count, tally->count};
    Text& text = texts_[tally - tallies_.begin()];
    text.size = static_cast<std::uint8_t>(key.copy(text.bytes.data(), text.bytes.size()));
  }
  tally->count += std::uint64_t{1} << shift;
  total_ += std::uint64_t{1} << shift;
  const Tally& top = *std::ranges::max_element(tallies_, {}, &Tally::certain);
  top_share_.store(static_cast<double>(top.certain()) / static_cast<double>(total_), relaxed);
  top_lasts_until_.store(faded_ + half_life * static_cast<Nanos>(std::bit_width(top.certain())),
                         relaxed);
  unlock();
}

std::vector<HotKey> HotKeys::read(Nanos time) {
  lock();
  fade(time);
  const auto tallies = tallies_;
  const auto texts = texts_;
  const auto total = static_cast<double>(total_);
  unlock();

  std::vector<HotKey> keys;
  for (std::size_t index = 0; index < capacity; ++index) {
    if (const std::uint64_t count = tallies[index].certain(); count > 0) {
      keys.push_back({std::string(texts[index].bytes.data(), texts[index].size), count,
                      static_cast<double>(count) / total});
    }
  }
  std::ranges::sort(keys, std::greater{}, &HotKey::count);
  return keys;
}

void HotKeys::fade(Nanos time) noexcept {
  const Nanos halvings = (time - faded_) / half_life;
  if (halvings <= 0) {
    return;
  }
  const Nanos shift = std::min<Nanos>(halvings, 63);
  for (Tally& tally : tallies_) {
    tally.count >>= shift;
    tally.inherited >>= shift;
  }
  total_ >>= shift;
  faded_ = time;
}

void HotKeys::lock() noexcept {
  while (in_use_.exchange(true, acquiring)) {
    yield_cpu();
  }
}

}  // namespace bulkhead::detail
