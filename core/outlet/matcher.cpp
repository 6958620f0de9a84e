#include "core/outlet/matcher.h"

#include <algorithm>
#include <utility>

namespace culvert {
namespace {

constexpr size_t kMostAbandoned = 32768;

uint64_t read_id(std::span<const char> field) {
  uint64_t id = 0;
  for (const char byte : field) id = id << 8 | static_cast<uint8_t>(byte);
  return id;
}

void write_id(MutableBytes field, uint64_t id) {
  for (size_t at = field.size(); at-- > 0; id >>= 8) field[at] = static_cast<char>(id);
}

}  // namespace

Matcher::Matcher(const IdLayout& layout, std::optional<uint64_t> last_id)
    : layout_(layout),
      by_ids_(last_id.has_value()),
      last_id_(last_id.value_or(UINT64_MAX)),
      id_count_(std::min<uint64_t>(last_id_, UINT32_MAX) + 1) {}

Matcher::Matcher(const IdLayout& layout)
    : Matcher(layout, layout.bytes > 0 ? std::optional(UINT64_MAX >> (64 - 8 * layout.bytes)) : std::nullopt) {}

Matcher Matcher::with_ids_up_to(uint64_t last) { return {{}, last}; }

template <class Self, class Visit>
void Matcher::for_each(Self& self, const Visit& visit) {
  for (auto& request : self.in_order_) visit(request);
  for (auto& entry : self.by_id_) visit(entry.second);
}

bool Matcher::worn_out() const { return abandoned_ >= std::min(id_count_ / 2, kMostAbandoned); }

// Ids go round the whole field, so that a reply that a server repeats finds its id unused.
uint64_t Matcher::take_id() {
  for (;;) {
    const uint64_t id = std::exchange(next_id_, next_id_ == last_id_ ? 0 : next_id_ + 1);
    if (!by_id_.contains(id)) return id;
  }
}

void Matcher::add(Requester* from, MutableBytes frame, TimePoint now, TimePoint deadline, uint64_t number,
                  std::optional<uint16_t> key, bool is_broadcast) {
  Request request{
      .from = from, .sent = now, .deadline = deadline, .is_broadcast = is_broadcast, .key = key, .number = number};
  if (by_id()) {
    request.id = take_id();
    const MutableBytes field = frame.subspan(layout_.request_offset, layout_.bytes);
    request.original_id = read_id(field);
    write_id(field, request.id);
  }
  insert(request);
}

void Matcher::insert(const Request& request) {
  next_deadline_ = std::min(next_deadline_, request.deadline);
  if (by_id()) {
    if (!by_id_.emplace(request.id, request).second) return;
    abandoned_ += request.abandoned ? 1 : 0;
    broadcasts_ += request.is_broadcast ? 1 : 0;
    return;
  }
  push_back(in_order_, request);
}

std::optional<uint64_t> Matcher::id_in(Bytes request) const {
  if (layout_.bytes == 0 || request.size() < layout_.request_offset + layout_.bytes) return std::nullopt;
  return read_id(request.substr(layout_.request_offset, layout_.bytes));
}

const Request* Matcher::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

const Request* Matcher::peek(Bytes reply) const {
  if (!by_id()) return in_order_.empty() ? nullptr : &in_order_.front();
  if (reply.size() < layout_.reply_offset + layout_.bytes) return nullptr;
  return find(read_id(reply.substr(layout_.reply_offset, layout_.bytes)));
}

size_t Matcher::broadcasts_of(const Requester* from) const {
  if (broadcasts_ == 0) return 0;
  return std::count_if(by_id_.begin(), by_id_.end(),
                       [from](const auto& entry) { return entry.second.is_broadcast && entry.second.from == from; });
}

std::optional<Request> Matcher::match(MutableBytes reply, TimePoint interim) {
  if (!by_id()) {
    if (in_order_.empty()) return std::nullopt;
    const Request request = in_order_.front();
    interim == kNever ? in_order_.pop_front() : restart(in_order_.front(), last_interim_ = interim);
    return request;
  }
  if (reply.size() < layout_.reply_offset + layout_.bytes) return std::nullopt;
  const MutableBytes field = reply.subspan(layout_.reply_offset, layout_.bytes);
  const std::optional<Request> request = match_id(read_id(field), interim);
  if (request) write_id(field, request->original_id);
  return request;
}

std::optional<Request> Matcher::match_id(uint64_t id, TimePoint interim) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return std::nullopt;
  const Request request = found->second;
  if (interim != kNever) {
    restart(found->second, interim);
  } else {
    by_id_.erase(found);
    abandoned_ -= request.abandoned ? 1 : 0;
    broadcasts_ -= request.is_broadcast ? 1 : 0;
  }
  return request;
}

bool Matcher::awaits_reply(uint64_t written) const {
  if (!by_id()) return !in_order_.empty() && in_order_.front().number <= written;
  return std::any_of(by_id_.begin(), by_id_.end(), [written](const auto& entry) {
    return !entry.second.abandoned && !entry.second.is_own && entry.second.number <= written;
  });
}

void Matcher::remove_own() {
  if (!in_order_.empty() && in_order_.front().is_own) in_order_.pop_front();
  erase_if(by_id_, [](const auto& entry) { return entry.second.is_own; });
}

void Matcher::restore_id(const Request& request, MutableBytes frame) const {
  if (layout_.bytes > 0 && frame.size() >= layout_.request_offset + layout_.bytes) {
    write_id(frame.subspan(layout_.request_offset, layout_.bytes), request.original_id);
  }
}

void Matcher::forget(const Requester* from) {
  for_each(*this, [from](Request& request) {
    if (request.from == from) request.from = nullptr;
  });
}

void Matcher::forget(std::span<const uint64_t> numbers) {
  for_each(*this, [numbers](Request& request) {
    if (std::ranges::binary_search(numbers, request.number)) request.from = nullptr;
  });
}

std::vector<Request> Matcher::expire(TimePoint now, uint64_t written) {
  std::vector<Request> overdue;
  if (now < next_deadline_) return overdue;
  next_deadline_ = kNever;
  for_each(*this, [&](Request& request) {
    if (request.sent < last_interim_) restart(request, last_interim_);
    if (request.deadline > now) {
      next_deadline_ = std::min(next_deadline_, request.deadline);
      return;
    }
    if (request.number > written) return;
    overdue.push_back(request);
    request.from = nullptr;
    if (!by_id()) return;
    broadcasts_ -= request.is_broadcast ? 1 : 0;
    request = {.sent = request.sent, .id = request.id, .abandoned = true, .number = request.number};
    ++abandoned_;
  });
  return overdue;
}

void Matcher::restart(uint64_t from, uint64_t to, TimePoint now) {
  for_each(*this, [&](Request& request) {
    if (request.number > from && request.number <= to) restart(request, now);
  });
}

void Matcher::restart(Request& request, TimePoint now) {
  request.deadline = after(request.deadline, now - std::exchange(request.sent, now));
  next_deadline_ = std::min(next_deadline_, request.deadline);
}

std::vector<Request> Matcher::requests() const {
  std::vector<Request> all;
  for_each(*this, [&all](const Request& request) { all.push_back(request); });
  return all;
}

}  // namespace culvert
