#pragma once

#include "core/pipeline/condition.h"
#include "core/protocol/frame_codec.h"
#include "core/upstream/upstream.h"

namespace culvert {

// What a shared link must look inside messages for: `match: {field}`, `no_reply` and `last_reply`. It is immutable.
//
// Either way a field comes down to a number, which is what a Matcher knows: our own id, or without `rewrite` a hash of
// the client's value. Values with one hash merely take turns.
class MatchRules {
 public:
  static constexpr size_t kLongestValue = 1024;

  // What is read from a frame is borrowed from it and from this, until the next frame is read.
  struct Memory {
    Message::Memory& message;
    std::string& joined;
  };

  struct Reading {
    Frame frame{};
    std::optional<uint64_t> id{};  // by field: of a reply that has one, or of a request that is not rewritten
    FieldValue value{};            // of a request that is to be rewritten
    bool is_last = true;           // of a reply
    bool gets_reply = true;        // of a request
    std::string_view refusal{};    // why a request is a bad frame
    bool is_script_error = false;  // that is
  };

  static bool are_needed(const WireProtocol& wire);
  explicit MatchRules(const WireProtocol& wire);

  bool by_field() const { return !request_fields_.empty(); }
  bool rewrites() const { return rewrites_; }
  uint64_t last_id() const { return rewrites_ ? largest_ - 1 : UINT64_MAX; }

  Reading read_request(Bytes frame, Memory memory) const;
  Reading read_reply(Bytes frame, Memory memory) const;
  // The id that a reply to this request would have, if it were sent as it is.
  std::optional<uint64_t> id_as_sent(Bytes request, Memory memory) const;

  // These add the frame to `out`, with our id or the client's value in it. They return false if it cannot hold that.
  bool put_id(const Reading& request, uint64_t id, Memory memory, FrameWriter& out) const;
  bool put_value(const Reading& reply, FieldValue value, Memory memory, FrameWriter& out) const;
  std::string_view no_room_for_id() const { return no_room_; }

 private:
  void fit_ids_to(const std::string& name, const Field& field, std::span<const FieldSpec> defined);
  std::optional<uint64_t> id_in(Bytes message, std::span<const FieldPointer> fields, FieldContext& context) const;
  std::string_view check_untouched(Bytes message, Message::Memory& memory) const;

  FrameCodec requests_;
  FrameCodec replies_;
  Condition no_reply_;
  Condition last_reply_;
  std::vector<FieldPointer> request_fields_;
  std::vector<FieldPointer> reply_fields_;
  std::vector<FieldPointer> members_;  // the request's fields that are members of a JSON object
  size_t shortest_request_;
  bool rewrites_;
  bool is_captured_ = false;      // by a regex, which our id may not match
  uint64_t largest_ = INT32_MAX;  // that we write; any server has room for this much
  size_t width_ = 0;              // of a field that has only one
  std::string lacking_, too_long_, unusable_, repeated_, no_room_;
};

}  // namespace culvert
