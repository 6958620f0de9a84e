#include "core/pipeline/message_budget.h"

#include <fmt/core.h>

namespace culvert {

void MessageBudget::refuse(size_t bytes) {
  throw OverBudget(fmt::format("took more than {} ms of CPU to search {} bytes", kLimit / 1ms, bytes),
                   OverBudget::Remedy::refuse);
}

}  // namespace culvert
