#pragma once

#include <link.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace bulkhead::model {

/// Relacy's threads are fibers of one real thread. This gives each its own `thread_local`s, by
/// swapping the program's block of them.
class ThreadLocals {
 public:
  explicit ThreadLocals(int threads) : saved_(threads) {
    dl_iterate_phdr(&find_block, &block_);
    initial_.assign(block_.begin(), block_.end());
  }

  void start(int thread) { saved_[thread] = initial_; }

  void switch_to(int thread) {
    if (thread != owner_) {
      if (owner_ != nobody) {
        std::ranges::copy(block_, saved_[owner_].begin());
      }
      std::ranges::copy(saved_[thread], block_.begin());
      owner_ = thread;
    }
  }

  void end_thread() { owner_ = nobody; }

 private:
  static constexpr int nobody = -1;

  // The program itself comes first.
  static int find_block(dl_phdr_info* program, std::size_t /*size*/, void* block) {
    for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type == PT_TLS) {
        *static_cast<std::span<std::byte>*>(block) = {
            static_cast<std::byte*>(program->dlpi_tls_data), segment.p_memsz};
      }
    }
    return 1;
  }

  std::span<std::byte> block_;
  std::vector<std::byte> initial_;
  std::vector<std::vector<std::byte>> saved_;
  int owner_ = nobody;
};

}  // namespace bulkhead::model
