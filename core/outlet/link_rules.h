#pragma once

#include "core/pipeline/condition.h"
#include "core/pipeline/pipeline.h"
#include "core/pipeline/template.h"
#include "core/protocol/frame_codec.h"
#include "core/upstream/upstream.h"

namespace culvert {

// An upstream's `link`, and its health check, made ready for the links of one protocol. It is immutable, and does no
// I/O.
class LinkRules {
 public:
  struct Exchange {
    std::optional<Template> send;
    std::string expect;
  };

  static bool are_needed(const UpstreamSpec& upstream, const SharedLimits& limits);
  // Throws std::invalid_argument if the protocol has no framing, or lacks a field that `link` names.
  LinkRules(const UpstreamSpec& upstream, const SharedLimits& limits, const WireProtocol& wire, Login login = {});

  const LinkSpec& spec() const { return spec_; }
  std::span<const Exchange> open() const { return open_; }
  const Login& login() const { return login_; }  // it follows `open`
  bool has_sessions() const { return sessions_ != nullptr; }
  bool is_refusal(Bytes reply) const { return sessions_->is_error(reply); }
  const std::optional<Exchange>& heartbeat() const { return heartbeat_; }
  const std::optional<HealthSpec>& check() const { return check_; }  // if what it sends is one whole frame
  uint64_t sign_on() const { return sign_on_; }                      // a hash of `open`; 0 with none
  // Cuts what the server of a one-way link, or of a client's own, says. Null if none of that matters.
  const Pipeline* cutter() const { return cutter_ ? &*cutter_ : nullptr; }

  // Adds the frame to `out`. Returns false if the framing cannot carry it.
  bool write(const Template& text, Message::Memory& memory, FrameWriter& out) const;
  // Whether this frame of the server's is unsolicited. If so, adds its reply to `out`, if it has one that can be sent.
  bool answer_unsolicited(Bytes frame, Message::Memory& memory, FrameWriter& out) const;
  bool is_unsolicited(Bytes message, Message::Memory& memory) const;

 private:
  struct Unsolicited {
    Condition when;
    std::optional<Template> reply;
  };

  bool write(const Template& text, Bytes about, Message::Memory& memory, FrameWriter& out) const;

  LinkSpec spec_;
  FrameCodec requests_;
  FrameCodec replies_;
  std::vector<Exchange> open_;
  Login login_;
  const Protocol* sessions_;
  std::optional<Exchange> heartbeat_;
  std::vector<Unsolicited> unsolicited_;
  std::optional<HealthSpec> check_;
  std::optional<Pipeline> cutter_;
  uint64_t sign_on_ = 0;
};

}  // namespace culvert
