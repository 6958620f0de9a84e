#pragma once

#include <memory>
#include <optional>

#include "core/stream/flow.h"
#include "core/upstream/link_policy.h"
#include "core/upstream/send_log.h"
#include "core/upstream/server_handshake.h"
#include "core/upstream/server_ref.h"

namespace culvert {

inline ServerStats::Part& stats_of(Server& server, const WorkerContext& context) {
  return server.stats.of(context.worker, context.coordinator.worker_count);
}

// A connection to one of an upstream's servers, with its frames: those that wait for it, and those that it has written
// but TCP has not settled. Its LinkSet owns it, runs it and changes its state. This class discards what the server
// sends; an outlet that wants replies derives from it.
class Link : protected FlowSink {
 public:
  enum class State : uint8_t {
    dialling,
    open,
    retiring,  // it takes no more frames, and finishes those that it has
    closing,   // we have sent our FIN, and wait for the server's, or for it to acknowledge the rest
    closed,
  };

  explicit Link(LinkSet& set);
  virtual ~Link();

  State state() const { return state_; }
  bool is_up() const { return state_ != State::dialling && state_ != State::closed; }
  bool takes_frames() const { return state_ <= State::open; }
  bool is_about_to_open() const;  // its dial has only just begun, and its server is not known to fail
  Server& server() const { return *server_; }

  // How many more frames it takes now.
  virtual size_t room() const { return takes_frames() && !is_full() && !channel_.has_hung_up() ? SIZE_MAX : 0; }
  // How many more it may ever take.
  virtual size_t allowance() const { return SIZE_MAX; }
  // What `balance: least` compares.
  virtual size_t load();
  // Takes frames that belong to no client, adding `common` to their tags, and says how many.
  virtual size_t push(const Batch& frames, FrameTag common);

  virtual size_t held() const {
    return channel_.held() + frames_.held() + log_.held() + replies_.held() + own_.capacity();
  }
  size_t undelivered() const;
  // Since when the server has acknowledged none of what it is owed; kNever if it is owed nothing.
  TimePoint stalled_since() const { return log_.unacknowledged() + frames_.bytes() > 0 ? progressed_ : kNever; }
  bool may_write() const { return heard_ != TimePoint() || channel_.tls(); }  // the server, as far as is known

  // A dial that has only just begun is worth waiting for; an older one is made again by the next process.
  virtual Mobility mobility() const;

 protected:
  Actor& actor() const { return channel_.actor(); }

  // The pipeline that cuts what the server sends, for take_output(). With none, that is discarded.
  virtual const Pipeline* reply_cutter() const { return nullptr; }
  Pause sink_blocked() override { return Pause::none; }
  void take_output(size_t /*received*/, const RunResult& /*result*/) override {}

  // The last step of a dial. It is called until it says that it is done, or calls fail().
  virtual bool sign_on() { return true; }
  virtual bool blames_server() const { return true; }  // for a sign-on that has failed
  virtual bool was_refused() const { return false; }   // and all who waited for it have been told so
  virtual void after_read() {}
  virtual void after_write() {}
  virtual bool awaits_replies() const { return false; }  // a retiring link stays open for them
  virtual bool is_worn_out() const { return false; }     // it should be retired
  // The link was up, and is ending. What this leaves in `settlement` goes to other links, or is counted as lost.
  virtual void settle(Settlement& /*settlement*/, const CloseCause& /*cause*/) {}

  // Frames are numbered from 1, in the order in which the link takes them.
  uint64_t frames_taken() const { return log_.frame_count() + frames_.count(); }
  uint64_t frames_begun() const { return log_.frame_count() + (frames_.is_inside_frame() ? 1 : 0); }
  void note_proof();         // the server has taken this link's traffic
  void note_all_answered();  // so nothing needs keeping
  void note_failed_server(const std::string& cause);
  void time_replies(size_t count);  // that have just come, as the policy's `timed_replies` has it
  void read_replies();
  void echo(Bytes keep_alives);
  // Writes culvert's own frames at the next gap between two others. They have no number, and end with the link.
  void send_own(Bytes frames);
  void note_own_in_record() { log_.assume_all_may_be_read(); }  // it was restored, and may have sent such frames
  size_t own_unsent() const { return own_.size() + channel_.backlog(); }
  // Resets the link once the present read has been dealt with.
  void fail(std::string cause) { fault_ = std::move(cause); }
  bool has_failed() const { return !fault_.empty(); }

  LinkSet& set_;
  Channel channel_;
  FrameQueue frames_;
  Flow replies_;
  TimePoint heard_{};  // when the server last sent a byte, if it is discarded or the subclass keeps this

 private:
  friend class Dealer;
  friend class LinkSet;

  bool is_full() const;
  void enter(State state);
  void dial(const Member& member, ServerRef place);
  void count_as_shared(bool counts);  // in Server::shared_links
  // While dialling. Returns why that failed, if it has.
  std::optional<CloseCause> advance_handshake();
  void note_connected();
  void note_failed_dial(const CloseCause& cause);
  void put_down(const std::string& cause);

  // While up.
  void receive();
  void discard_input();
  void transmit();
  size_t write_frames();
  size_t write(size_t most);
  void report_backlog();
  void finish_frame();
  SendProgress check_progress();
  bool has_server_ended() const { return log_.has_fin() || replies_.over(); }
  bool is_cut_short() const { return frames_.is_inside_frame() || channel_.backlog() > 0; }
  bool is_done();
  bool has_lingered();
  bool awaits_reset();
  CloseCause ending() const;
  LinkEnd kind_of_failure(const SendProgress& progress) const;
  Settlement take_settlement(LinkEnd end, const CloseCause& cause);
  void judge_server(const Settlement& settlement, bool had_frames);

  void close(bool reset);
  LinkRecord save();
  void restore(LinkRecord& record);

  State state_ = State::dialling;
  bool is_backlogged_ = false;  // its last write left much
  bool is_yielding_ = false;    // its lease or its place is wanted elsewhere
  bool is_counted_as_shared_ = false;
  bool is_proven_ = false;
  bool is_settled_ = false;
  bool has_reported_backlog_ = false;
  bool has_ended_first_ = false;  // we sent our FIN before the server's came
  ServerRef server_;
  std::optional<ServerHandshake> handshake_;
  SendLog log_;
  ReplyTimer reply_timer_;
  Buffer own_;            // waits for the end of a frame
  size_t unchecked_ = 0;  // bytes written since check_progress()
  TimePoint checked_{};
  TimePoint check_at_ = kNever;
  TimePoint progressed_{};
  TimePoint server_ended_at_ = kNever;
  std::string fault_;
  TimePoint born_;
  TimePoint closes_at_ = kNever;
  Descriptor lease_;
  std::optional<uint32_t> lease_limit_;  // the `connections` that the lease is one of
  TimePoint lease_checked_;
  TimePoint place_checked_{};
  ListHook in_slot_;
};

}  // namespace culvert
