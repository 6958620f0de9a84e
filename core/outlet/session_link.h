#pragma once

#include "core/outlet/link_rules.h"
#include "core/upstream/link.h"

namespace culvert {

// A link on which culvert speaks for itself, by its LinkRules: it signs on, sends heartbeats and health checks, answers
// what the server says unasked, and wears out. It has at most one question open. With no rules it does nothing.
class SessionLink : public Link {
 public:
  // `rules` are the pool's, which a reload may change.
  SessionLink(LinkSet& set, const std::shared_ptr<const LinkRules>& rules);
  ~SessionLink() override;

  size_t allowance() const override;

  SessionRecord save_session() const { return session_; }
  void restore_session(const SessionRecord& record);

 protected:
  const Pipeline* reply_cutter() const override { return rules_ ? rules_->cutter() : nullptr; }
  void take_output(size_t received, const RunResult& result) override;
  bool sign_on() override;
  bool blames_server() const override { return !is_logging_in(); }
  bool was_refused() const override { return was_refused_; }
  void after_read() override { converse(); }
  void after_write() override { converse(); }
  bool is_worn_out() const override;

  // Keeps a place for the answer to this frame, which goes behind all that the link has taken. False if it must wait.
  virtual bool make_way(Bytes /*frame*/) { return take_gap(); }
  virtual bool take_gap() { return true; }  // the same for a frame that gets no answer
  virtual void after_question() {}
  virtual bool has_replies() const { return false; }
  virtual bool takes_turns() const { return false; }  // only its place tells an answer from a reply

  bool has_unsolicited() const { return rules_ && !rules_->spec().unsolicited.empty(); }
  bool listens() const { return session_.question || has_unsolicited() || state() == State::dialling; }
  // Takes a frame of the server's if it is unsolicited, or comes during the sign-on.
  bool intercept(Bytes frame);
  // Takes a frame that is no client's, and says whether it ended the question. `is_answer`: no other will come.
  bool hear(Bytes frame, bool is_answer);
  // A client's request that was sent then has got a reply, so the server may still be busy with what preceded a
  // question.
  void postpone_question(TimePoint sent);
  void fail_and_log(std::string_view cause);

 private:
  using Topic = QuestionRecord::Topic;

  Duration reply_timeout() const;
  TimePoint idle_until() const;
  std::optional<Bytes> frame_of(const Template& text);
  void ask(Topic topic, const std::string& expect, Duration timeout);
  void continue_sign_on();
  bool is_logging_in() const { return state() == State::dialling && rules_ && next_step_ > rules_->open().size(); }
  void converse();
  void note_use();
  void offer_check(const HealthSpec& check);
  void offer_heartbeat(const LinkRules::Exchange& heartbeat);
  void hear_covered(Bytes frame);
  void end_question(bool is_answered, std::string_view fault = {});
  void report_check(SharedCheck result);

  const std::shared_ptr<const LinkRules>& current_rules_;
  std::shared_ptr<const LinkRules> rules_;  // those that it was dialled with, until it has signed on
  SessionRecord session_;
  FrameWriter own_frames_;
  std::string last_answer_;  // its start, if that lacked what was expected
  size_t next_step_ = 0;     // of the sign-on
  uint64_t frames_seen_ = 0;
  TimePoint asked_{};
  TimePoint spoke_{};  // when it last took a client's frame
  bool was_in_use_ = false;
  bool was_refused_ = false;
  bool carries_check_ = false;  // a HealthCheck waits for the answer to its question
};

}  // namespace culvert
