#pragma once

// GCC announces a sanitizer with a macro, and Clang with a feature.
#ifdef __has_feature
#define BULKHEAD_TEST_HAS_FEATURE(feature) __has_feature(feature)
#else
#define BULKHEAD_TEST_HAS_FEATURE(feature) 0
#endif

#if defined(__SANITIZE_THREAD__) || BULKHEAD_TEST_HAS_FEATURE(thread_sanitizer)
#define BULKHEAD_TEST_TSAN true
#else
#define BULKHEAD_TEST_TSAN false
#endif

#if defined(__SANITIZE_ADDRESS__) || BULKHEAD_TEST_HAS_FEATURE(address_sanitizer)
#define BULKHEAD_TEST_ASAN true
#else
#define BULKHEAD_TEST_ASAN false
#endif

namespace bulkhead::test {

inline constexpr bool under_tsan = BULKHEAD_TEST_TSAN;
inline constexpr bool under_asan = BULKHEAD_TEST_ASAN;

/// A number of repetitions, cut down where a sanitizer makes each one many times slower.
constexpr int scaled(int count) { return under_tsan || under_asan ? count / 20 : count; }

}  // namespace bulkhead::test
