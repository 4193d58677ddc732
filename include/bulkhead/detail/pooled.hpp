#pragma once

#include <bulkhead/detail/task.hpp>

#include <cstddef>
#include <new>

namespace bulkhead::detail {

/// Makes `new` and `delete` of a derived class use the pooled records, if it fits in one.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form.
  static void* operator new(std::size_t size) {
    return fits(size) ? allocate_record(lines_for(size)) : ::operator new(size);
  }
  static void operator delete(void* memory, std::size_t size) noexcept {
    if (fits(size)) {
      free_record(memory, lines_for(size));
    } else {
      ::operator delete(memory);
    }
  }

  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }

 private:
  static bool fits(std::size_t size) { return lines_for(size) <= max_record_lines; }
};

}  // namespace bulkhead::detail
