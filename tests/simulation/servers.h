#pragma once

#include "tests/simulation/checks.h"

namespace culvert::sim {

// The far end of one of culvert's connections, and the ways in which it fails.
class Session {
 public:
  enum class Fault : uint8_t {
    half_close,  // sends FIN, and reads on to the end
    close,       // reads all that it has, and closes
    pause,       // reads nothing for minutes, but lives
    reset,
    kill,  // closes, which is a reset if something is unread
    hang,  // reads nothing for a while, and is killed
    vanish,
    mute,       // takes requests and answers none
    cut_reply,  // sends FIN in the middle of a reply
  };

  Session(Peer& peer, size_t outlet, const Plan& plan, History& history, Checks& checks, Random& random);
  virtual ~Session() = default;

  void step(TimePoint now, bool is_calm);
  void fail(Fault fault, TimePoint now);
  void read_everything();  // that its kernel has
  bool is_done() const { return peer_.is_closed(); }

 protected:
  virtual void take(const std::string& message) = 0;
  virtual bool answer(bool is_calm) = 0;  // whether it has nothing more to say
  virtual std::string some_reply() const = 0;
  virtual void saw_fin() = 0;

  Peer& peer_;
  const Plan& plan_;
  ServerHistory& history_;
  Checks& checks_;
  Random& random_;
  bool is_mute_ = false;

 private:
  bool take_messages(size_t most_unsent);  // whether none is left
  void half_close();
  void close_in_order();
  void die(Fault how);

  TimePoint deaf_until_{};
  TimePoint killed_at_ = kNever;
  bool has_read_all_ = false;
};

// It echoes each request, in the framing of replies.
class ServerSession final : public Session {
 public:
  ServerSession(Peer& peer, const Plan& plan, History& history, Checks& checks, Random& random);

 private:
  void take(const std::string& message) override;
  bool answer(bool is_calm) override;
  std::string some_reply() const override { return last_reply_; }
  void saw_fin() override { checks_.server_saw_fin(history_); }

  std::vector<std::string> replies_;     // held back
  std::map<size_t, size_t> unanswered_;  // by client
  std::string last_reply_;
};

// Some answer, which must reach nobody.
class MirrorSession final : public Session {
 public:
  MirrorSession(Peer& peer, size_t outlet, const Plan& plan, History& history, Checks& checks, Random& random);

 private:
  void take(const std::string& message) override;
  bool answer(bool /*is_calm*/) override { return true; }
  std::string some_reply() const override { return "ok\n"; }
  void saw_fin() override { checks_.mirror_saw_fin(history_); }
};

}  // namespace culvert::sim
