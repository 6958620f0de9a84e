#include "core/outlet/matcher.h"

#include <algorithm>
#include <utility>

namespace culvert {
namespace {

constexpr size_t kMostAbandoned = 32768;

uint64_t read_id(MutableBytes field) {
  uint64_t id = 0;
  for (const char byte : field) id = id << 8 | static_cast<uint8_t>(byte);
  return id;
}

void write_id(MutableBytes field, uint64_t id) {
  for (size_t at = field.size(); at-- > 0; id >>= 8) field[at] = static_cast<char>(id);
}

}  // namespace

Matcher::Matcher(const IdLayout& layout)
    : layout_(layout),
      id_mask_(by_id() ? ~uint64_t{0} >> (64 - 8 * layout.bytes) : ~uint64_t{0}),
      id_count_(std::min<uint64_t>(id_mask_, UINT32_MAX) + 1) {}

template <class Self, class Visit>
void Matcher::for_each(Self& self, const Visit& visit) {
  for (auto& request : self.in_order_) visit(request);
  for (auto& entry : self.by_id_) visit(entry.second);
}

bool Matcher::worn_out() const { return abandoned_ >= std::min(id_count_ / 2, kMostAbandoned); }

void Matcher::add(Requester* from, MutableBytes frame, TimePoint now, TimePoint deadline, uint64_t number) {
  Request request{.from = from, .sent = now, .deadline = deadline, .number = number};
  if (by_id()) {
    // Ids go round the whole field, so that a reply that a server repeats finds its id unused.
    do {
      request.id = std::exchange(next_id_, (next_id_ + 1) & id_mask_);
    } while (by_id_.contains(request.id));
    const MutableBytes field = frame.subspan(layout_.request_offset, layout_.bytes);
    request.original_id = read_id(field);
    write_id(field, request.id);
  }
  restore(request);
}

void Matcher::restore(const Request& request) {
  next_deadline_ = std::min(next_deadline_, request.deadline);
  if (by_id()) {
    if (by_id_.emplace(request.id, request).second && request.abandoned) ++abandoned_;
    return;
  }
  push_back(in_order_, request);
}

std::optional<Request> Matcher::match(MutableBytes reply) {
  if (!by_id()) {
    if (in_order_.empty()) return std::nullopt;
    const Request request = in_order_.front();
    in_order_.pop_front();
    return request;
  }
  if (reply.size() < layout_.reply_offset + layout_.bytes) return std::nullopt;
  const MutableBytes field = reply.subspan(layout_.reply_offset, layout_.bytes);
  const auto found = by_id_.find(read_id(field));
  if (found == by_id_.end()) return std::nullopt;
  const Request request = found->second;
  by_id_.erase(found);
  if (request.abandoned) --abandoned_;
  write_id(field, request.original_id);
  return request;
}

void Matcher::restore_id(const Request& request, MutableBytes frame) const {
  if (by_id() && frame.size() >= layout_.request_offset + layout_.bytes) {
    write_id(frame.subspan(layout_.request_offset, layout_.bytes), request.original_id);
  }
}

void Matcher::forget(const Requester* from) {
  for_each(*this, [from](Request& request) {
    if (request.from == from) request.from = nullptr;
  });
}

std::vector<Request> Matcher::expire(TimePoint now, uint64_t written) {
  std::vector<Request> overdue;
  if (now < next_deadline_) return overdue;
  next_deadline_ = kNever;
  for_each(*this, [&](Request& request) {
    if (request.deadline > now) {
      next_deadline_ = std::min(next_deadline_, request.deadline);
      return;
    }
    if (request.number > written) return;
    overdue.push_back(request);
    if (!by_id()) return;
    request = {.sent = request.sent, .id = request.id, .abandoned = true, .number = request.number};
    ++abandoned_;
  });
  return overdue;
}

void Matcher::restart(uint64_t from, uint64_t to, TimePoint now) {
  for_each(*this, [&](Request& request) {
    if (request.number <= from || request.number > to) return;
    request.deadline = after(request.deadline, now - std::exchange(request.sent, now));
    next_deadline_ = std::min(next_deadline_, request.deadline);
  });
}

std::vector<Request> Matcher::requests() const {
  std::vector<Request> all;
  for_each(*this, [&all](const Request& request) { all.push_back(request); });
  return all;
}

}  // namespace culvert
