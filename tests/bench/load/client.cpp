#include "client.h"

#include <unistd.h>

#include "fail.h"

namespace load {

Client::Client(EventLoop& loop, ClientGroup& group, size_t first)
    : Stream(loop, group.options.reads),
      group_(group),
      options_(group.options),
      asked_(options_.steady ? first : first + 1),
      answered_(first),
      last_(asked_),
      started_at_(first),
      sent_(group.tape.requests.start_of(first)),
      received_(group.tape.replies.start_of(first)) {
  group_.in_flight += asked_ - answered_;
  dial();
}

// A reset leaves nothing in TIME_WAIT to slow the next job.
Client::~Client() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void Client::start() {
  started_at_ = asked_;
  last_ = SIZE_MAX;
  ask();
}

void Client::sip() {
  receive(options_.sip);
  ask();
}

void Client::on_events(uint32_t events) {
  awaits_connect_ = false;
  if (!options_.sip && (ssl() || events != EPOLLOUT)) receive(kChunk);
  ask();
}

void Client::dial() {
  awaits_connect_ = options_.waits;
  if (SSL* tls = open(group_.proxy.connect(static_cast<int>(2 * options_.sip)), group_.context)) {
    SSL_set_connect_state(tls);
    SSL_set_tlsext_host_name(tls, "bench.test");
    SSL_set_session(tls, session_);
  }
}

void Client::redial() {
  if (options_.resume) {
    if (session_ && !SSL_session_reused(ssl())) fail("a session was not resumed");
    SSL_SESSION_free(session_);
    session_ = SSL_get1_session(ssl());
  }
  close();
  dial();
}

void Client::ask() {
  if (awaits_connect_) return;
  if (const size_t more = std::min(answered_ + options_.depth, last_) - asked_) {
    if (options_.rest) usleep(options_.rest);
    if (options_.timed) asked_at_ = Clock::now();
    asked_ += more;
    group_.in_flight += more;
  }
  const Track& requests = group_.tape.requests;
  for (const size_t end = requests.start_of(asked_); sent_ < end;) {
    const ssize_t count = write(requests.at(sent_, std::min(end - sent_, kChunk)));
    if (count < 0) fail("a client's write failed");
    sent_ += count;
    if (is_level_triggered()) return await(sent_ < end ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (count == 0) return;
  }
}

void Client::receive(size_t most) {
  const Track& replies = group_.tape.replies;
  const size_t end = replies.start_of(asked_);
  for (bool has_more = true; has_more;) {
    const std::string_view expected = replies.at(received_, most);
    const ssize_t count = read(expected.size());
    if (count < 0) fail("the proxy closed a client");
    received_ += count;
    if (!expected.starts_with({buffer(), static_cast<size_t>(count)}) || received_ > end) fail("wrong bytes came back");
    has_more = !options_.sip && !(options_.churn && received_ == end) && may_have_more(count, expected.size());
  }
  const size_t done = replies.exchanges_before(received_) - answered_;
  if (done == 0) return;
  answered_ += done;
  group_.exchanges += done;
  group_.in_flight -= done;
  if (options_.timed) group_.round_trips.push_back(Clock::now() - asked_at_);
  if (options_.churn) redial();
}

}  // namespace load
