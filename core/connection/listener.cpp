#include "core/connection/listener.h"

namespace culvert {

Listener::Listener(std::string name, size_t workers, std::shared_ptr<DescriptorBudget> budget)
    : name_(std::move(name)), budget_(std::move(budget)), stats_(workers) {}

bool Listener::admit(const IpAddress& client, size_t limit) {
  const std::lock_guard lock(mutex_);
  size_t& count = clients_[client];
  if (count >= limit) return false;
  ++count;
  return true;
}

void Listener::dismiss(const IpAddress& client) {
  const std::lock_guard lock(mutex_);
  const auto found = clients_.find(client);
  if (--found->second == 0) clients_.erase(found);
}

std::shared_ptr<SharedBucket> Listener::bucket(const std::string& place) {
  std::weak_ptr<SharedBucket>& known = buckets_[place];
  auto bucket = known.lock();
  if (!bucket) known = bucket = std::make_shared<SharedBucket>();
  return bucket;
}

void Listener::forget_unused_buckets() {
  std::erase_if(buckets_, [](const auto& entry) { return entry.second.expired(); });
}

Admission::Admission(std::shared_ptr<Listener> listener, uint8_t descriptors)
    : listener_(std::move(listener)), descriptors_(descriptors) {
  ++listener_->connections_;
  listener_->budget_->in_use += descriptors_;
}

Admission& Admission::operator=(Admission&& other) noexcept {
  std::swap(listener_, other.listener_);
  std::swap(admitted_, other.admitted_);
  std::swap(descriptors_, other.descriptors_);
  return *this;
}

Admission::~Admission() {
  if (!listener_) return;
  if (admitted_) listener_->dismiss(*admitted_);
  --listener_->connections_;
  listener_->budget_->release(descriptors_);
}

void Admission::reserve(uint8_t descriptors) {
  if (descriptors > descriptors_) listener_->budget_->in_use += descriptors - std::exchange(descriptors_, descriptors);
}

bool Admission::admit(const IpAddress& client, size_t limit) {
  if (admitted_) return true;
  auto copy = std::make_unique<IpAddress>(client);
  if (!listener_->admit(client, limit)) return false;
  admitted_ = std::move(copy);
  return true;
}

}  // namespace culvert
