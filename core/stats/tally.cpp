#include "core/stats/tally.h"

namespace culvert {

Tally::Shard::Shard(std::shared_ptr<Tally> tally) : tally_(std::move(tally)) {
  const std::lock_guard lock(tally_->mutex_);
  tally_->shards_.push_back(this);
}

Tally::Shard::~Shard() {
  const std::lock_guard lock(tally_->mutex_);
  std::erase(tally_->shards_, this);
  for (const auto& [value, count] : counts_) {
    if (count > 0) tally_->totals_[value] += count;
  }
}

void Tally::Shard::add(Bytes value) {
  value = value.substr(0, kLongestValue);
  const auto found = counts_.find(value);
  std::atomic<uint64_t>& count = found != counts_.end() ? found->second : other_ ? *other_ : admit(value);
  count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

std::atomic<uint64_t>& Tally::Shard::admit(Bytes value) {
  const std::lock_guard lock(tally_->mutex_);
  if (tally_->has_room_for(value)) return counts_[tally_->totals_.emplace(value, 0).first->first];
  for (const auto& known : tally_->totals_) counts_[known.first];
  other_ = &counts_[std::string(kOther)];
  return *other_;
}

bool Tally::has_room_for(Bytes value) const {
  return totals_.size() - totals_.count(kOther) < max_values_ || totals_.contains(value);
}

void Tally::set_max_values(size_t max_values) {
  const std::lock_guard lock(mutex_);
  max_values_ = max_values;
}

void Tally::add(Bytes value, uint64_t count) {
  const std::lock_guard lock(mutex_);
  totals_[std::string(has_room_for(value) ? value : kOther)] += count;
}

std::map<std::string, uint64_t> Tally::counts() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, uint64_t> sums(totals_.begin(), totals_.end());
  for (const Shard* shard : shards_) {
    for (const auto& [value, count] : shard->counts_) sums[value] += count.load(std::memory_order_relaxed);
  }
  return sums;
}

std::shared_ptr<Tally> Tallies::named(const std::string& name, size_t max_values) {
  std::weak_ptr<Tally>& known = tallies_[name];
  std::shared_ptr<Tally> tally = known.lock();
  if (!tally) known = tally = std::make_shared<Tally>(max_values);
  tally->set_max_values(max_values);
  return tally;
}

std::vector<Counted> Tallies::report() const {
  std::vector<Counted> all;
  for (const auto& [name, known] : tallies_) {
    const std::shared_ptr<Tally> tally = known.lock();
    if (!tally) continue;
    for (const auto& [value, count] : tally->counts()) all.push_back({name, value, count});
  }
  return all;
}

void Tallies::add(const std::vector<Counted>& earlier) {
  for (const Counted& counted : earlier) {
    const auto known = tallies_.find(counted.name);
    if (const auto tally = known == tallies_.end() ? nullptr : known->second.lock()) {
      tally->add(counted.value, counted.count);
    }
  }
}

}  // namespace culvert
