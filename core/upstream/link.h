#pragma once

#include <memory>
#include <optional>

#include "core/stream/flow.h"
#include "core/stream/frame_queue.h"
#include "core/upstream/link_policy.h"
#include "core/upstream/server_handshake.h"
#include "core/upstream/server_ref.h"

namespace culvert {

// A connection to one of an upstream's servers, with the frames that wait for it. Its LinkSet owns it, runs it and
// changes its state. This class discards what the server sends; an outlet that wants replies derives from it.
class Link : protected FlowSink {
 public:
  enum class State : uint8_t {
    dialling,
    open,
    retiring,  // it takes no more frames, and finishes those that it has
    closing,   // we have sent our FIN, and wait for the server's
    closed,
  };

  explicit Link(LinkSet& set);
  virtual ~Link();

  State state() const { return state_; }
  bool is_up() const { return state_ != State::dialling && state_ != State::closed; }
  bool takes_frames() const { return state_ <= State::open; }
  Server& server() const { return *server_; }

  // How many more frames it takes now.
  virtual size_t room() const { return takes_frames() && !is_full_ ? SIZE_MAX : 0; }
  // What `balance: least` compares.
  virtual size_t load() { return frames_.bytes(); }
  // Takes frames that belong to no client, and says how many.
  virtual size_t push(const Batch& frames);

  size_t held() const { return channel_.held() + frames_.held() + replies_.held(); }
  size_t undelivered() const { return frames_.bytes() + (is_up() ? channel_.undelivered() : 0); }

  // A dial that has only just begun is worth waiting for; an older one is made again by the next process.
  virtual Mobility mobility() const;

 protected:
  Actor& actor() const { return channel_.actor(); }

  // The pipeline that cuts what the server sends, for take_output(). With none, that is discarded unread.
  virtual const Pipeline* reply_cutter() const { return nullptr; }
  Pause sink_blocked() override { return Pause::none; }
  void take_output(size_t /*received*/, const RunResult& /*result*/) override {}

  virtual void after_read() {}
  virtual void after_write() {}
  virtual bool awaits_replies() const { return false; }     // a retiring link stays open for them
  virtual bool is_worn_out() const { return false; }        // it should be retired
  virtual bool has_proved_server() const { return false; }  // so the server may be dialled again at once
  // The link was up, and is ending in some other way than by our FIN and then the server's.
  virtual void lost(const CloseCause& /*cause*/) {}

  // Ends the link once the present read has been dealt with.
  void fail(std::string cause) { fault_ = std::move(cause); }
  bool has_failed() const { return !fault_.empty(); }

  LinkSet& set_;
  Channel channel_;
  FrameQueue frames_;
  Flow replies_;
  TimePoint heard_{};  // when the server last sent a byte, if the subclass keeps it

 private:
  friend class LinkSet;

  void enter(State state);
  void dial(const Member& member);
  // While dialling. Returns why that failed, if it has.
  std::optional<CloseCause> advance_handshake();
  void note_connected();
  void note_failed_dial(const CloseCause& cause);
  // While up. Returns why the link has ended, if it has.
  std::optional<CloseCause> receive();
  void transmit();
  bool has_lingered();
  bool is_cut_short() const { return frames_.is_inside_frame() || channel_.backlog() > 0; }
  void close(bool reset);
  LinkRecord save();
  void restore(LinkRecord& record);

  State state_ = State::dialling;
  bool is_full_ = false;
  bool is_yielding_ = false;  // its lease is wanted elsewhere
  ServerRef server_;
  std::optional<ServerHandshake> handshake_;
  std::string fault_;
  TimePoint born_;
  TimePoint closes_at_ = kNever;
  Descriptor lease_;
  std::optional<uint32_t> lease_limit_;  // the `connections` that the lease is one of
  TimePoint lease_checked_;
  ListHook in_slot_;
};

}  // namespace culvert
