#include "core/outlet/recall.h"

#include <algorithm>

namespace culvert {
namespace {

// Only frames that the kernel has yet to send can go back, and those are the latest.
constexpr size_t kMostSenders = 32768;

}  // namespace

void Recall::keep(uint64_t number, Bytes frame, bool may_retry, FieldValue value) {
  Buffer bytes;
  bytes.prepare(value.bytes.size() + frame.size());
  bytes.append(value.bytes);
  bytes.append(frame);
  originals_.emplace(number,
                     Original{std::move(bytes), static_cast<uint32_t>(value.bytes.size()), value.type, may_retry});
}

const Recall::Original* Recall::find(uint64_t number) const {
  const auto found = originals_.find(number);
  return found == originals_.end() ? nullptr : &found->second;
}

FieldValue Recall::value_of(uint64_t number) const {
  const Original* original = find(number);
  return original ? FieldValue{original->bytes.view().substr(0, original->value_size), original->value_type}
                  : FieldValue();
}

Bytes Recall::frame_of(uint64_t number) const {
  const Original* original = find(number);
  return original ? original->frame() : Bytes();
}

void Recall::note_sender(uint64_t number, uint64_t client) {
  if (senders_.size() == kMostSenders) senders_.pop_front();
  push_back(senders_, {number, client});
}

void Recall::note_reply(uint64_t number) {
  answered_ = std::max(answered_, number);
  while (!senders_.empty() && senders_.front().number < answered_) senders_.pop_front();
  if (const auto found = originals_.find(number); found != originals_.end()) found->second.may_retry = false;
}

FrameQueue* Recall::queue_of_sender(uint64_t number, Returns& returns) const {
  const auto is_earlier = [](const Sender& sender, uint64_t wanted) { return sender.number < wanted; };
  const auto sender = std::lower_bound(senders_.begin(), senders_.end(), number, is_earlier);
  if (sender == senders_.end() || sender->number != number) return nullptr;
  for (auto& entry : returns) {
    if (entry.second.client == sender->client) return &entry.second.frames;
  }
  return nullptr;
}

// Past the last request that had a reply, each frame is a request in flight, or else gets no reply.
size_t Recall::doubtful_without_reply(std::span<const Request> requests, const Settlement& settlement) const {
  const uint64_t first = std::max(settlement.first_doubtful, answered_ + 1);
  if (!has_no_reply_ || first >= settlement.first_unread) return 0;
  const auto is_doubtful = [&](const Request& request) {
    return request.number >= first && request.number < settlement.first_unread;
  };
  return settlement.first_unread - first - std::ranges::count_if(requests, is_doubtful);
}

bool Recall::can_send_again(const Request& request, const Settlement& settlement) const {
  const Original* original = find(request.number);
  return is_unread(request, settlement) || (original && original->may_retry);
}

void Recall::sort_out(const Matcher& matcher, Settlement& settlement, Returns& returns) const {
  std::vector<Request> requests = matcher.requests();
  std::erase_if(requests, [](const Request& request) { return request.is_own; });
  std::ranges::sort(requests, {}, &Request::number);
  for (const Request& request : requests) {
    if (!can_send_again(request, settlement)) returns.erase(request.from);
  }

  // The SendLog retries only frames that get no reply.
  FrameQueue unread = std::exchange(settlement.again, {});
  settlement.again.push(head_of(unread.view(), settlement.retried));
  unread.pop(settlement.retried);
  const size_t doubtful = doubtful_without_reply(requests, settlement);
  settlement.lost = doubtful - std::min(doubtful, settlement.retried);

  uint64_t next = settlement.first_unread;  // the number of the first in `unread`
  const auto pass_up_to = [&](uint64_t number) {
    for (; next < number && !unread.empty(); ++next, unread.pop(1)) {
      if (!is_unsure_of(next)) continue;
      FrameQueue* queue = queue_of_sender(next, returns);
      (queue ? *queue : settlement.again).push(head_of(unread.view(), 1));
    }
  };
  for (const Request& request : requests) {
    pass_up_to(request.number);
    const bool is_next = request.number == next && !unread.empty();
    const auto client = returns.find(request.from);
    const Original* original = find(request.number);
    FrameTag tag = request.key ? FrameTag::of_key(*request.key) : FrameTag();
    if (client == returns.end()) {
      settlement.lost += request.number >= settlement.first_doubtful ? 1 : 0;
    } else if (original) {
      tag.may_retry = original->may_retry && is_unread(request, settlement);
      client->second.frames.push(original->frame(), tag);
      settlement.retried += is_unread(request, settlement) ? 0 : 1;
    } else if (is_next) {
      matcher.restore_id(request, client->second.frames.push(head_of(unread.view(), 1), tag));
    }
    if (!is_next) continue;
    unread.pop(1);
    ++next;
  }
  pass_up_to(UINT64_MAX);
}

size_t Recall::held() const {
  size_t bytes = 0;
  for (const auto& entry : originals_) bytes += entry.second.bytes.capacity();
  return bytes;
}

void Recall::save(RequestRecord& record) const {
  if (const Original* original = find(record.number))
    (original->may_retry ? record.retry : record.original) = original->frame();
}

}  // namespace culvert
