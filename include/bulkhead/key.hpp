#pragma once

#include <bulkhead/detail/export.hpp>

#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace bulkhead {

/// Fair lanes and reports know a key by its first so many bytes. Routing uses all of it.
inline constexpr std::size_t max_key_bytes = 64;

/// What a task is routed by: a view of a string, or an integer, which routes like its decimal
/// text. The string must outlive the call that is given the key, and no longer.
class Key {
 public:
  template <std::convertible_to<std::string_view> Text>
    requires(!std::is_pointer_v<Text>)
  Key(const Text& text) noexcept : text_(text) {}

  /// Null is the empty string.
  Key(const char* text) noexcept : text_(text != nullptr ? text : "") {}

  template <std::integral Integer>
    requires(!std::same_as<Integer, bool> && !std::same_as<Integer, char> &&
             sizeof(Integer) <= sizeof(std::int64_t))
  Key(Integer value) noexcept : integer_(static_cast<std::int64_t>(value)) {
    const char* end = std::to_chars(digits_.data(), digits_.data() + digits_.size(), value).ptr;
    digit_count_ = static_cast<std::uint8_t>(end - digits_.data());
  }

  Key(std::nullptr_t) = delete;

  /// For an integer key the view points into this object.
  [[nodiscard]] std::string_view text() const noexcept {
    return digit_count_ == 0 ? text_ : std::string_view(digits_.data(), digit_count_);
  }

  /// Empty for a key made from a string. An unsigned value above 2^63 keeps its bits.
  [[nodiscard]] std::optional<std::int64_t> integer() const noexcept {
    return digit_count_ == 0 ? std::nullopt : std::optional(integer_);
  }

 private:
  std::string_view text_;
  std::int64_t integer_ = 0;
  std::array<char, 20> digits_;  // Unset for a string, which is the common case.
  std::uint8_t digit_count_ = 0;
};

/// The default partitioner: XXH3 of the key's text. It is the same in every run and build.
BULKHEAD_API std::size_t hash_partitioner(Key key, std::size_t partitions) noexcept;

/// Jump consistent hashing: going from n to n + 1 partitions moves only 1 key in n + 1.
BULKHEAD_API std::size_t jump_partitioner(Key key, std::size_t partitions) noexcept;

}  // namespace bulkhead
