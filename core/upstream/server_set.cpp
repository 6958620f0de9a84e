#include "core/upstream/server_set.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "core/base/hash.h"

namespace culvert {
namespace {

constexpr size_t kBuckets = size_t{1} << 16;
constexpr size_t kFewMembers = 16;

// Smooth weighted round-robin: each step goes to the member that is furthest behind its share. Members of one weight
// take turns, so only the next of each weight needs a look.
std::vector<uint32_t> smooth_rotation(const std::vector<Member>& members) {
  struct Peers {
    std::vector<uint32_t> indexes;
    size_t picks = 0;
  };
  uint32_t divisor = 0;
  for (const Member& member : members) divisor = std::gcd(divisor, member.weight);
  std::map<int64_t, Peers, std::greater<>> by_weight;
  int64_t total = 0;
  for (uint32_t index = 0; index < members.size(); ++index) {
    by_weight[members[index].weight / divisor].indexes.push_back(index);
    total += members[index].weight / divisor;
  }
  std::vector<uint32_t> rotation;
  for (int64_t step = 1; step <= total; ++step) {
    const auto owed = [&](const auto& entry) {
      return entry.first * step - total * static_cast<int64_t>(entry.second.picks / entry.second.indexes.size());
    };
    Peers& peers = std::ranges::max_element(by_weight, {}, owed)->second;
    rotation.push_back(peers.indexes[peers.picks++ % peers.indexes.size()]);
  }
  return rotation;
}

}  // namespace

ServerSet::ServerSet(std::vector<Member> members, bool checked)
    : members_(std::move(members)),
      checked_(checked),
      in_first_round_(checked),
      equal_weights_(std::ranges::adjacent_find(members_, std::not_equal_to(), &Member::weight) == members_.end()),
      rotation_(smooth_rotation(members_)),
      favourites_(members_.size() > kFewMembers ? kBuckets : 0) {
  for (size_t index = 0; index < members_.size(); ++index) indexes_.emplace(members_[index].server->hash, index);
  seed();
}

void ServerSet::seed() {
  std::unordered_map<uint64_t, size_t> uses;
  for (const Member& member : members_) {
    ++uses[seeds_.emplace_back(Seed{member.name.empty() ? member.server->hash : stable_hash(member.name)}).value];
  }
  for (Seed& one : seeds_) one.is_shared = uses[one.value] > 1;
}

std::optional<size_t> ServerSet::index_of(uint64_t server_hash) const {
  const auto found = indexes_.find(server_hash);
  return found == indexes_.end() ? std::nullopt : std::optional(found->second);
}

bool ServerSet::awaits_first_checks() const {
  const auto is_awaited = [](const Member& member) { return !member.backup && member.server->is_awaited; };
  if (std::ranges::any_of(members_, is_awaited)) return true;
  in_first_round_ = false;
  return false;
}

bool ServerSet::is_outranked(const Member& backup, TimePoint now) const {
  return std::ranges::any_of(members_, [&](const Member& other) {
    return other.backup && other.rank < backup.rank && other.server->drain == Drain::no && !is_down(*other.server, now);
  });
}

double ServerSet::preference(uint16_t bucket, size_t index) const {
  const Member& member = members_[index];
  auto draw = static_cast<int64_t>(mix(seeds_[index].value + bucket) >> 12);
  // A name keeps its keys however many addresses it has. The lowest bits share them out among those.
  if (seeds_[index].is_shared) draw ^= static_cast<int64_t>(mix(member.server->hash + bucket) >> 48);
  const double uniform = (static_cast<double>(draw) + 0.5) * 0x1p-52;
  return equal_weights_ ? uniform : -static_cast<double>(member.weight) / std::log(uniform);
}

// It has no branch on the scores, which the processor could not foresee.
size_t ServerSet::find_favourite(uint16_t bucket) const {
  size_t best = 0;
  uint64_t best_score = 0;
  for (size_t index = 0; index < members_.size(); ++index) {
    const auto score = std::bit_cast<uint64_t>(preference(bucket, index));  // positive, so it keeps its order
    best = score > best_score ? index : best;
    best_score = std::max(score, best_score);
  }
  return best;
}

size_t ServerSet::favourite(uint16_t bucket) const {
  if (favourites_.empty()) return find_favourite(bucket);
  uint32_t known = favourites_[bucket].load(std::memory_order_relaxed);
  if (known == 0) {
    known = static_cast<uint32_t>(find_favourite(bucket)) + 1;
    favourites_[bucket].store(known, std::memory_order_relaxed);
  }
  return known - 1;
}

}  // namespace culvert
