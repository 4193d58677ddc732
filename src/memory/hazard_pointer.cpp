#include "memory/hazard_pointer.hpp"

#include "memory/sleep_while.hpp"

namespace bulkhead::detail {

void HazardPointer::wait_for_none(const void* executor) noexcept {
  for (const ThreadContext* context = ThreadContext::newest.load(); context != nullptr;
       context = context->older_) {
    sleep_while([&] { return context->hazard_.load(acquiring) == executor; });
  }
  sleep_while([] { return ThreadContext::hazards_without_context.load() > 0; });
}

}  // namespace bulkhead::detail
