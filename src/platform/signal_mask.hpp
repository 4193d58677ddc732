#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace bulkhead::detail {

/// The signals that a thread blocks.
class SignalMask {
 public:
  static SignalMask of_this_thread() noexcept {
    SignalMask mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask.signals_);
    return mask;
  }

  /// For a thread that runs no user code. Faults stay open so that crash handlers run, and SIGPROF
  /// so that profilers see the thread.
  static SignalMask all_asynchronous() noexcept {
    SignalMask mask;
    sigfillset(&mask.signals_);
    for (const int open : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF}) {
      sigdelset(&mask.signals_, open);
    }
    return mask;
  }

  /// Makes it the calling thread's mask.
  void apply() const noexcept { pthread_sigmask(SIG_SETMASK, &signals_, nullptr); }

 private:
  friend class BlockedSignals;

  sigset_t signals_{};
};

/// Blocks the asynchronous signals on this thread for a scope.
class BlockedSignals {
 public:
  BlockedSignals() noexcept {
    const SignalMask more = SignalMask::all_asynchronous();
    pthread_sigmask(SIG_BLOCK, &more.signals_, &before_.signals_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { before_.apply(); }

 private:
  SignalMask before_;
};

}  // namespace bulkhead::detail
