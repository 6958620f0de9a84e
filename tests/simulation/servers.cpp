#include "tests/simulation/servers.h"

namespace culvert::sim {

ServerSession::ServerSession(Peer& peer, const Plan& plan, Checks& checks, Random& random)
    : peer_(peer), plan_(plan), checks_(checks), random_(random) {
  peer.omits_close_notify = plan.servers_omit_close_notify;
}

void ServerSession::step(bool is_calm) {
  if (is_done()) return;
  const bool has_no_request = read_requests();
  if (only_reads_) replies_.clear();
  if (plan_.mode == Mode::by_id) {
    for (size_t left = replies_.size(); left > 1; --left) replies_[left - 1].swap(replies_[random_.below(left)]);
  }
  const bool is_slow = !is_calm && random_.one_in(3);
  if (!is_slow) {
    for (const std::string& reply : std::exchange(replies_, {})) peer_.send(reply);
  }

  const bool was_abandoned = peer_.saw_fin() && peer_.is_handshaking();
  if (peer_.end == Peer::End::reset || was_abandoned || (peer_.has_finished() && has_read_all_)) return peer_.close();
  if (!peer_.saw_fin() || is_slow || peer_.unsent() > 0 || !has_no_request) return;
  checks_.server_saw_fin(peer_, latest_);
  has_read_all_ = true;
  peer_.finish();
}

// A server that cannot write stops reading.
bool ServerSession::read_requests() {
  while (peer_.unsent() < 4 * plan_.queue_size) {
    const std::optional<std::string> request = plan_.requests.out.take_message(peer_.received);
    if (!request) return true;
    checks_.server_got(*request, latest_);
    replies_.push_back(plan_.replies.in.frame(*request));
  }
  return false;
}

void ServerSession::fail() {
  if (plan_.is_dedicated()) {
    peer_.close(true);  // only a reset says that its answer was cut short
  } else if (random_.one_in(2)) {
    // A clean end would make a message of half a line.
    const bool may_send_fin = !plan_.replies.in.has_lines() || peer_.has_tls();
    peer_.close(!may_send_fin || random_.one_in(2));
  } else {
    only_reads_ = true;
    peer_.finish();
  }
}

MirrorSession::MirrorSession(Peer& peer, size_t mirror, Checks& checks, Random& random)
    : peer_(peer), mirror_(mirror), checks_(checks), random_(random), answers_(random.one_in(3)) {}

void MirrorSession::step() {
  if (is_done()) return;
  while (const std::optional<std::string> copy = checks_.pipeline_of(mirror_).out.take_message(peer_.received)) {
    checks_.mirror_got(mirror_, *copy, latest_);
    if (answers_) peer_.send("ok\n");
  }
  if (peer_.saw_fin()) checks_.mirror_saw_fin(mirror_, peer_);
  if (peer_.end != Peer::End::open) peer_.close();
}

}  // namespace culvert::sim
