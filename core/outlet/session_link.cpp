#include "core/outlet/session_link.h"

#include "core/upstream/check_answer.h"
#include "core/upstream/link_set.h"

namespace culvert {
namespace {

constexpr size_t kMostOwnUnsent = 1 * kMiB;

}  // namespace

SessionLink::SessionLink(LinkSet& set, const std::shared_ptr<const LinkRules>& rules)
    : Link(set), current_rules_(rules), rules_(rules), session_{.sign_on = rules ? rules->sign_on() : 0} {}

SessionLink::~SessionLink() { report_check(SharedCheck::none); }

// A record that says nothing of a session is of a link that has not signed on.
void SessionLink::restore_session(const SessionRecord& record) {
  session_ = record;
  if (session_.opened == TimePoint()) session_.opened = session_.used = actor().now();
  spoke_ = session_.used;
  frames_seen_ = frames_taken();
  if (rules_ || session_.beat != TimePoint()) note_own_in_record();
}

// Wearing out.

size_t SessionLink::allowance() const {
  if (!current_rules_) return session_.sign_on == 0 ? SIZE_MAX : 0;
  const LinkSpec& spec = current_rules_->spec();
  const bool is_old = is_up() && actor().now() >= after(session_.opened, spec.max_age);
  if (is_old || session_.sign_on != current_rules_->sign_on()) return 0;
  return spec.max_requests ? *spec.max_requests - std::min(frames_taken(), *spec.max_requests) : SIZE_MAX;
}

bool SessionLink::is_worn_out() const { return allowance() == 0 || actor().now() >= idle_until(); }

TimePoint SessionLink::idle_until() const {
  const bool is_idle = rules_ && !was_in_use_ && frames_taken() == frames_seen_;
  return is_idle ? after(session_.used, rules_->spec().idle_timeout) : kNever;
}

void SessionLink::note_use() {
  const bool is_in_use = awaits_replies() || !frames_.empty();
  const bool has_taken_more = std::exchange(frames_seen_, frames_taken()) != frames_taken();
  if (has_taken_more) spoke_ = actor().now();
  if (std::exchange(was_in_use_, is_in_use) || has_taken_more) session_.used = actor().now();
}

// Speaking.

std::optional<Bytes> SessionLink::frame_of(const Template& text) {
  own_frames_.reset({0, kLargestMaxLength});
  if (rules_->write(text, actor().context.workspaces.inspection, own_frames_)) return own_frames_.wire();
  fail("the framing cannot carry what link has to send");
  return std::nullopt;
}

void SessionLink::ask(Topic topic, const std::string& expect, Duration timeout) {
  session_.question = {topic, expect, after(actor().now(), timeout)};
  asked_ = actor().now();
  last_answer_.clear();
  actor().wake_at(session_.question->deadline);
}

Duration SessionLink::reply_timeout() const {
  return set_.view().limits.reply_timeout.value_or(MultiplexSpec().reply_timeout);
}

bool SessionLink::sign_on() {
  session_.opened = session_.used = actor().now();
  if (!rules_ || (rules_->open().empty() && rules_->login().empty())) return true;
  continue_sign_on();
  channel_.flush();
  if (session_.question) read_replies();
  if (!session_.question || has_failed()) return !has_failed();
  if (replies_.over()) {
    end_question(false, "the connection ended");
  } else if (actor().now() >= session_.question->deadline) {
    end_question(false, "connect_timeout passed");
  } else {
    actor().wake_at(session_.question->deadline);
  }
  return false;
}

void SessionLink::continue_sign_on() {
  while (!session_.question && !has_failed() && next_step_ < rules_->open().size()) {
    const LinkRules::Exchange& step = rules_->open()[next_step_++];
    if (step.send) send_own(frame_of(*step.send).value_or(Bytes()));
    // A reply that nobody waited for would be taken for that to a client's login.
    if (!step.expect.empty() || rules_->has_sessions())
      ask(Topic::sign_on, step.expect, set_.view().spec->connect_timeout);
  }
  if (session_.question || has_failed() || next_step_ == rules_->open().size() + rules_->login().size()) return;
  send_own(rules_->login()[next_step_++ - rules_->open().size()]);
  ask(Topic::sign_on, {}, set_.view().spec->connect_timeout);
}

// This runs after a read, when a reply may just have made room ahead of the waiting clients, and again after a write,
// when no frame is in the way.
void SessionLink::converse() {
  if (rules_ != current_rules_) rules_ = current_rules_;
  if (!rules_ && !session_.question) return;
  if (!reply_cutter()) session_.question.reset();  // new rules have stopped listening
  const bool awaits_beat = session_.question && session_.question->topic == Topic::heartbeat;
  if (awaits_beat && state() == State::open && (channel_.input() != InputState::open || channel_.failed())) {
    return note_failed_server("it closed the connection in answer to the heartbeat");
  }
  if (state() != State::open) return report_check(SharedCheck::none);
  if (session_.question && actor().now() >= session_.question->deadline) end_question(false, "reply_timeout passed");
  if (has_failed()) return actor().wake();
  if (session_.question) actor().wake_at(session_.question->deadline);
  if (!rules_) return;
  note_use();
  if (rules_->check()) offer_check(*rules_->check());
  if (rules_->heartbeat() && !session_.question) offer_heartbeat(*rules_->heartbeat());
  actor().wake_at(std::min(idle_until(), after(session_.opened, rules_->spec().max_age)));
}

// The check runs on another worker, so its wish is looked for. A question that is already open stands for it.
void SessionLink::offer_check(const HealthSpec& check) {
  actor().wake_at(actor().now() + std::clamp<Duration>(check.interval / 4, 1ms, Server::kSharedCheckPoll));
  SharedCheck wanted = SharedCheck::wanted;
  if (server().shared_check.load(std::memory_order_relaxed) != wanted) return;
  const bool is_new = !session_.question;
  if (is_new && (!frames_.empty() || !make_way(check.send))) return;
  carries_check_ = server().shared_check.compare_exchange_strong(wanted, SharedCheck::sent);
  if (!is_new) return;
  send_own(check.send);
  if (check.expect.empty() && !has_replies()) return report_check(SharedCheck::passed);
  ask(Topic::check, check.expect, has_replies() ? reply_timeout() : check.timeout);
}

// One that expects an answer tests the server, and one that does not shows the server that we are there.
void SessionLink::offer_heartbeat(const LinkRules::Exchange& heartbeat) {
  const bool is_question = !heartbeat.expect.empty();
  const Duration every = rules_->spec().heartbeat->every;
  const TimePoint due = after(std::max({session_.opened, session_.beat, is_question ? heard_ : spoke_}), every);
  if (actor().now() < due) return actor().wake_at(due);
  if (!frames_.empty() || channel_.backlog() > 0) return;
  const std::optional<Bytes> frame = frame_of(*heartbeat.send);
  if (!frame) return actor().wake();
  if (!(is_question ? make_way(*frame) : take_gap())) return;
  send_own(*frame);
  session_.beat = actor().now();
  actor().wake_at(after(session_.beat, every));
  if (is_question) ask(Topic::heartbeat, heartbeat.expect, reply_timeout());
}

// Listening.

void SessionLink::take_output(size_t received, const RunResult& result) {
  if (received > 0) heard_ = actor().now();
  Bytes rest = result.out.wire;
  for (const uint32_t size : result.out.sizes) {
    if (const Bytes frame = rest.substr(0, size); !intercept(frame)) hear(frame, false);
    rest.remove_prefix(size);
  }
  echo(result.keep_alives);
  if (!result.bad || channel_.input() != InputState::open) return;
  log::warn("upstream {}: leaving server {}, which sent a bad frame: {}", set_.upstream().name, server().label(),
            result.bad->cause);
}

bool SessionLink::intercept(Bytes frame) {
  own_frames_.reset({0, kLargestMaxLength});
  const bool is_unsolicited =
      rules_ && rules_->answer_unsolicited(frame, actor().context.workspaces.inspection, own_frames_);
  if (!is_unsolicited && state() != State::dialling) return false;
  if (own_frames_.copied() > 0) {
    if (own_unsent() > kMostOwnUnsent) fail("it does not read the replies to its unsolicited messages");
    send_own(own_frames_.wire());
  }
  if (!is_unsolicited) {
    hear(frame, false);
  } else if (session_.question && !session_.question->expect.empty()) {
    hear_covered(frame);
  }
  return true;
}

// A broad `when` may cover an answer too. Where turns matter, a wrong guess either way would give a client another's
// reply. So the frame counts only if a rule would take the expected text by itself, and so the answer whenever it
// comes.
void SessionLink::hear_covered(Bytes frame) {
  const std::string& expect = session_.question->expect;
  if (frame.find(expect) == Bytes::npos) return;
  const bool has_turn = takes_turns() && state() != State::dialling;
  if (has_turn && !rules_->is_unsolicited(expect, actor().context.workspaces.inspection)) {
    return fail_and_log(
        "link.unsolicited took a message that holds the expected answer, so later replies cannot be matched");
  }
  if (has_turn || !takes_turns()) hear(frame, false);
}

void SessionLink::fail_and_log(std::string_view cause) {
  fail(std::string(cause));
  log::warn("upstream {}: closing the shared connection to {}: {}", set_.upstream().name, server().label(), cause);
}

bool SessionLink::hear(Bytes frame, bool is_answer) {
  if (!session_.question) return false;
  if (is_logging_in() && rules_->is_refusal(frame)) {
    session_.question.reset();
    was_refused_ = true;
    fail("it refused a client's login");
    if (set_.policy().refused_login) set_.policy().refused_login(server(), frame);
    return true;
  }
  const bool is_expected = frame.find(session_.question->expect) != Bytes::npos;
  if (!is_expected) last_answer_ = frame.substr(0, kQuotedAnswer + 1);
  if (!is_expected && carries_check_) server().exchange_check_answer(last_answer_);
  if (is_expected || is_answer) end_question(is_expected);
  return is_expected || is_answer;
}

void SessionLink::postpone_question(TimePoint sent) {
  if (!session_.question || (!takes_turns() && sent > asked_)) return;
  session_.question->deadline = after(actor().now(), reply_timeout());
  if (carries_check_) server().shared_check_postponed = actor().now();
}

// `fault` says why no answer came, if none did.
void SessionLink::end_question(bool is_answered, std::string_view fault) {
  const Topic topic = session_.question->topic;
  session_.question.reset();
  after_question();
  report_check(is_answered ? SharedCheck::passed : SharedCheck::failed);
  if (is_answered) return topic == Topic::sign_on ? continue_sign_on() : void();
  // Its HealthCheck judges the server. But an answer that is still to come could be taken for a client's.
  if (topic == Topic::check && (fault.empty() || !has_replies())) return;

  const std::string name = is_logging_in()             ? "a client's login"
                           : topic == Topic::sign_on   ? fmt::format("step {} of link.open", next_step_)
                           : topic == Topic::heartbeat ? "the heartbeat"
                                                       : "the health check";
  std::string cause = fault.empty() ? fmt::format("{} did not get the expected answer", name)
                                    : fmt::format("{} before {} got the expected answer", fault, name);
  cause = with_answer(std::move(cause), last_answer_);
  if (topic == Topic::heartbeat) note_failed_server(cause);
  fail(std::move(cause));
}

void SessionLink::report_check(SharedCheck result) {
  SharedCheck sent = SharedCheck::sent;
  if (std::exchange(carries_check_, false)) server().shared_check.compare_exchange_strong(sent, result);
}

}  // namespace culvert
