#include "tests/simulation/clients.h"

namespace culvert::sim {

Client::Client(size_t index, const Plan& plan, World& world, Checks& checks, Random& random)
    : index_(index), plan_(plan), checks_(checks), random_(random) {
  const bool has_tls = plan.client_tls != TlsVersion::none && (index == 0 || random.one_in(2));
  const std::string ip = "127.0.0." + std::to_string(1 + index);
  peer_ = &world.connect(has_tls ? "secure" : "main", ip);
  if (has_tls) {
    peer_->secure(TlsLayer::Role::client, plan.client_tls);
    peer_->omits_close_notify = random.one_in(3);
  }

  std::vector<std::string> messages(random.below(plan.largest_message > 10'000 ? 8 : 40));
  for (size_t number = 0; number < messages.size(); ++number) {
    messages[number] = make_message(plan.has_syslog() ? '<' : '[', {index, number}, random.below(plan.largest_message),
                                    plan.carries_any_byte(), random);
    frames_.push_back(plan.requests.in.frame(messages[number]));
  }
  checks.add_client(ip, *peer_, messages);

  // At a clean end, a last line needs no line end. These pipelines give it one, so that servers need not know.
  const Framing& framing = plan.requests.in;
  const bool ends_lines = plan.takes_last_line() && (plan.requests.encodes || plan.keeps_books());
  if (framing.end == "\n" && ends_lines && !frames_.empty() && !peer_->omits_close_notify && random.one_in(3)) {
    frames_.back().pop_back();
  }
}

void Client::step(bool is_calm) {
  if (is_done()) return;
  send(is_calm);
  receive();
}

void Client::send(bool is_calm) {
  for (; !frames_.empty() && (is_calm || random_.one_in(4)); frames_.pop_front()) unsent_ += frames_.front();
  const size_t size = is_calm || random_.one_in(2) ? unsent_.size() : random_.below(unsent_.size() + 1);
  peer_->send(Bytes(unsent_).substr(0, size));
  unsent_.erase(0, size);
  if (frames_.empty() && unsent_.empty() && (is_calm || random_.one_in(30))) peer_->finish();
}

void Client::receive() {
  while (const std::optional<std::string> reply = plan_.replies.out.take_message(peer_->received)) {
    checks_.client_got(index_, *reply);
  }
  // At a stop, a one-way sender finishes what it has begun.
  if (peer_->saw_fin() && plan_.is_one_way() && !peer_->has_finished() && !peer_->is_handshaking()) {
    frames_.clear();
    if (unsent_.empty()) peer_->finish();
  } else if (peer_->end != Peer::End::open) {
    peer_->close();
  }
}

// A clean end would make a message of half a line, so where it does, a client never fails that way.
void Client::fail() {
  if (is_done()) return;
  checks_.note_client_failure(index_);
  if (plan_.peers_vanish && random_.one_in(2)) return peer_->vanish();
  const bool has_lines = plan_.requests.decodes && plan_.requests.in.has_lines() && plan_.takes_last_line();
  const bool may_send_fin = !has_lines || (peer_->has_tls() && peer_->omits_close_notify);
  if (plan_.requests.decodes && may_send_fin && random_.one_in(3)) {
    frames_.clear();
    unsent_.clear();  // perhaps inside a frame
  } else {
    peer_->close(!may_send_fin || random_.one_in(2));
  }
}

}  // namespace culvert::sim
