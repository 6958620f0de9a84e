#include "core/pipeline/message_budget.h"

#include <fmt/core.h>

#include <functional>

#include "core/protocol/field.h"

namespace culvert {

void MessageBudget::refuse(size_t bytes, Duration limit) {
  throw OverBudget(fmt::format("took more than {} ms of CPU to search {} bytes", limit / 1ms, bytes),
                   OverBudget::Remedy::refuse);
}

void MessageBudget::retry() { throw OverBudget("waits for a long search", OverBudget::Remedy::retry); }

void MessageBudget::reserve(const Field& field, Bytes message) {
  if (current_ != nullptr && range_in_message(message) && !field.reserve(message, current_->used_)) {
    throw OverBudget("waits for memory", OverBudget::Remedy::yield);
  }
}

std::optional<LongSearches::Range> MessageBudget::range_in_message(Bytes text) {
  const Bytes* const message = current_->message_;
  const std::less<> is_before;
  if (!message || is_before(text.begin(), message->begin()) || is_before(message->end(), text.end())) return {};
  return LongSearches::Range{static_cast<size_t>(text.data() - message->data()), text.size()};
}

LongSearches& MessageBudget::searches() {
  if (!current_->searches_) current_->searches_ = std::make_unique<LongSearches>();
  return *current_->searches_;
}

}  // namespace culvert
