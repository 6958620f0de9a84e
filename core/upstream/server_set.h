#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/upstream/server.h"

namespace culvert {

struct Member {
  std::shared_ptr<Server> server;
  uint32_t weight = 1;
  bool backup = false;
  std::string host{};  // the name that resolved to it, if any
  std::optional<uint16_t> health_port{};
  uint32_t rank = 0;   // of a backup, from 1, by the priority of its SRV record
  std::string name{};  // from the file, if any; all addresses of a host have the same
  std::optional<uint32_t> max_connections{};
};

// Which of the members may be used now.
enum class Tier : uint8_t {
  primary,
  backup,
  last_resort,  // all are down by failed connects or strikes, so each is still tried
  undecided,    // the first checks are under way
  none,
};

// Steps through the rotation that all workers share. One atomic operation pays for `expected` steps.
class RotationCursor {
 public:
  explicit RotationCursor(std::atomic<uint64_t>& shared, size_t expected = 1) : shared_(shared), reserve_(expected) {}

  // The next position in a rotation of `length`.
  size_t next(size_t length) {
    if (left_ == 0) {
      left_ = std::exchange(reserve_, 1);
      position_ = shared_.fetch_add(left_, std::memory_order_relaxed) % length;
    }
    --left_;
    return std::exchange(position_, position_ + 1 == length ? 0 : position_ + 1);
  }
  // Makes the next step this one. Any after it, such as past a server that is down, are shared again.
  void insert(size_t position) {
    position_ = position;
    left_ = reserve_ = 1;
  }

 private:
  std::atomic<uint64_t>& shared_;
  size_t reserve_;
  size_t left_ = 0;
  size_t position_ = 0;
};

// An upstream's servers and the ways to pick one. Immutable; the servers' own state is not. Each picker returns
// the index of a member for which `accepts(index)` holds.
class ServerSet {
 public:
  ServerSet(std::vector<Member> members, bool checked);

  std::span<const Member> members() const { return members_; }
  size_t round_length() const { return rotation_.size(); }  // in which each gets its weight
  const Member& operator[](size_t index) const { return members_[index]; }
  std::optional<size_t> index_of(const Server& server) const { return index_of(server.hash); }  // by its address
  std::optional<size_t> index_of(uint64_t server_hash) const;

  bool is_down(const Server& server, TimePoint now) const {
    return (checked_ ? server.health != Health::passing : now < server.down_until.load()) || server.is_ejected(now);
  }
  bool is_undecided(const Server& server) const { return checked_ && server.health == Health::unchecked; }
  // `has_failed(index)` says whether the caller has already tried that member in vain.
  template <class HasFailed>
  Tier tier(TimePoint now, const HasFailed& has_failed) const {
    if (in_first_round_ && awaits_first_checks()) return Tier::undecided;
    for (const Tier tier : {Tier::primary, Tier::backup}) {
      bool undecided = false;
      for (size_t index = 0; index < members_.size(); ++index) {
        const Member& member = members_[index];
        if (serves(index, tier, now) && (checked_ || !has_failed(index))) return tier;
        undecided |= is_undecided(*member.server) && member.backup == (tier == Tier::backup) &&
                     member.server->drain == Drain::no;
      }
      if (undecided) return Tier::undecided;
    }
    for (size_t index = 0; checked_ && index < members_.size(); ++index) {
      if (serves(index, Tier::last_resort, now)) return Tier::last_resort;
    }
    return checked_ ? Tier::none : Tier::last_resort;
  }

  bool serves(size_t index, Tier tier, TimePoint now) const {
    const Member& member = members_[index];
    if (tier > Tier::last_resort || member.server->drain != Drain::no) return false;
    if (tier == Tier::last_resort) return !checked_ || member.server->health == Health::passing;
    return member.backup == (tier == Tier::backup) && !is_down(*member.server, now) &&
           (member.rank <= 1 || !is_outranked(member, now));
  }

  template <class Accepts>
  std::optional<size_t> round_robin(RotationCursor& cursor, const Accepts& accepts) const {
    if (members_.size() <= 1) return !members_.empty() && accepts(0) ? std::optional<size_t>(0) : std::nullopt;
    if (const size_t index = rotation_[cursor.next(rotation_.size())]; accepts(index)) return index;
    size_t fallback = 0;
    while (fallback < members_.size() && !accepts(fallback)) ++fallback;
    if (fallback == members_.size()) return std::nullopt;
    // Other workers take steps too, so a whole round may still miss.
    for (size_t step = 1; step < rotation_.size(); ++step) {
      if (const size_t index = rotation_[cursor.next(rotation_.size())]; accepts(index)) return index;
    }
    return fallback;
  }

  template <class Accepts>
  std::optional<size_t> first(const Accepts& accepts) const {
    for (size_t index = 0; index < members_.size(); ++index) {
      if (accepts(index)) return index;
    }
    return std::nullopt;
  }

  // The lowest load for its weight. Equals take turns.
  template <class Accepts, class Load>
  std::optional<size_t> least(RotationCursor& cursor, const Accepts& accepts, const Load& load) const {
    std::optional<size_t> best = round_robin(cursor, accepts);
    if (!best) return best;
    uint64_t best_load = load(*best);
    for (size_t index = 0; index < members_.size() && best_load > 0; ++index) {
      const uint64_t its_load = load(index);
      if (its_load * members_[*best].weight < best_load * members_[index].weight && accepts(index)) {
        best = index;
        best_load = its_load;
      }
    }
    return best;
  }

  // Rendezvous hashing: a key has an order of preference among servers, so one that leaves moves only its keys.
  template <class Accepts>
  std::optional<size_t> hash(uint64_t key, const Accepts& accepts) const {
    const auto bucket = static_cast<uint16_t>(key);
    if (members_.empty()) return std::nullopt;
    if (const size_t index = favourite(bucket); accepts(index)) return index;
    return most_preferred(bucket, accepts);
  }

 private:
  template <class Accepts>
  std::optional<size_t> most_preferred(uint16_t bucket, const Accepts& accepts) const {
    std::optional<size_t> best;
    double best_score = 0;
    for (size_t index = 0; index < members_.size(); ++index) {
      if (const double score = preference(bucket, index); score > best_score && accepts(index)) {
        best = index;
        best_score = score;
      }
    }
    return best;
  }
  void seed();
  bool awaits_first_checks() const;
  bool is_outranked(const Member& backup, TimePoint now) const;  // by another that is up
  double preference(uint16_t bucket, size_t index) const;
  size_t favourite(uint16_t bucket) const;
  size_t find_favourite(uint16_t bucket) const;

  // Where a member stands in each key's order of preference.
  struct Seed {
    uint64_t value = 0;
    bool is_shared = false;  // with the other addresses of its name
  };

  std::vector<Member> members_;
  std::vector<Seed> seeds_;
  bool checked_;
  mutable std::atomic<bool> in_first_round_;
  bool equal_weights_;
  std::unordered_map<uint64_t, size_t> indexes_;  // by Server::hash
  std::vector<uint32_t> rotation_;
  mutable std::vector<std::atomic<uint32_t>> favourites_;  // of a large set: index + 1, filled on demand
};

}  // namespace culvert
