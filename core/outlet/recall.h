#pragma once

#include "core/outlet/matcher.h"
#include "core/protocol/field.h"
#include "core/upstream/send_log.h"

namespace culvert {

// What a shared link must remember of its frames as their clients sent them: to restore a rewritten field, and to send
// them again when it ends. Frames are known by their numbers on the link. It does no I/O.
class Recall {
 public:
  // What goes back to one client.
  struct Return {
    uint64_t client = 0;  // its id
    FrameQueue frames{};
  };
  using Returns = boost::unordered_flat_map<Requester*, Return>;

  // `has_no_reply`: some frames get no reply, and so are unknown to the Matcher.
  explicit Recall(bool has_no_reply) : has_no_reply_(has_no_reply) {}

  // `value` is what the frame has in a field that is rewritten.
  void keep(uint64_t number, Bytes frame, bool may_retry, FieldValue value = {});
  void drop(uint64_t number) {
    if (!originals_.empty()) originals_.erase(number);
  }
  FieldValue value_of(uint64_t number) const;
  Bytes frame_of(uint64_t number) const;  // empty if it is not kept
  // Of a frame that gets no reply, so that it can keep its place behind that client's requests.
  void note_sender(uint64_t number, uint64_t client);
  // The server has read this frame and all before it. It is not retried, since its client may have a part of its reply.
  void note_reply(uint64_t number);
  uint64_t answered() const { return answered_; }
  bool is_unsure_of(uint64_t number) const { return has_no_reply_ && number > answered_; }

  bool can_send_again(const Request& request, const Settlement& settlement) const;
  // The link has ended. `returns` has the clients that could go on; one stays in it only if all of its unanswered
  // requests can be sent again. `settlement` is left with the frames that are no client's.
  void sort_out(const Matcher& matcher, Settlement& settlement, Returns& returns) const;

  size_t held() const;
  void save(RequestRecord& record) const;

 private:
  struct Original {
    Buffer bytes;  // the value, and then the frame
    uint32_t value_size;
    FieldValue::Type value_type;
    bool may_retry;

    Bytes frame() const { return bytes.view().substr(value_size); }
  };
  struct Sender {
    uint64_t number;
    uint64_t client;
  };

  const Original* find(uint64_t number) const;
  bool is_unread(const Request& request, const Settlement& settlement) const {
    return request.number >= settlement.first_unread && request.number > answered_;
  }
  size_t doubtful_without_reply(std::span<const Request> requests, const Settlement& settlement) const;
  FrameQueue* queue_of_sender(uint64_t number, Returns& returns) const;

  bool has_no_reply_;
  uint64_t answered_ = 0;
  boost::unordered_flat_map<uint64_t, Original> originals_;
  Ring<Sender> senders_;
};

}  // namespace culvert
