#pragma once

// Weak, so they are null unless the program carries ThreadSanitizer's runtime.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
[[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreReadsBegin(const char*, int);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreReadsEnd(const char*, int);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreSyncBegin(const char*, int);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreSyncEnd(const char*, int);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace bulkhead::detail::tsan {

/// Whether this library itself is compiled with ThreadSanitizer.
#if defined(__SANITIZE_THREAD__)
inline constexpr bool instrumented = true;
#elif defined(__has_feature)
inline constexpr bool instrumented = __has_feature(thread_sanitizer);
#else
inline constexpr bool instrumented = false;
#endif

inline bool present() noexcept { return __builtin_expect(__tsan_acquire != nullptr, 0); }

/// Whether the program carries the sanitizer, and this library was compiled without it.
inline bool is_outside() noexcept { return !instrumented && present(); }

// These tell the sanitizer of an ordering that exists but that it cannot see.
inline void acquire(const void* address) noexcept {
  if (present()) {
    __tsan_acquire(const_cast<void*>(address));
  }
}

inline void release(const void* address) noexcept {
  if (present()) {
    __tsan_release(const_cast<void*>(address));
  }
}

/// Hides this thread's accesses and orderings for a scope. Only for a call into another library
/// that runs no code of ours or of a user.
class Blind {
 public:
  Blind() noexcept {
    if (present()) {
      AnnotateIgnoreReadsBegin(__FILE__, __LINE__);  // Covers writes too.
      AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    }
  }
  Blind(const Blind&) = delete;
  Blind& operator=(const Blind&) = delete;
  ~Blind() {
    if (present()) {
      AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
      AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    }
  }
};

}  // namespace bulkhead::detail::tsan
