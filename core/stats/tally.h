#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/base/hash.h"

namespace culvert {

struct Counted {
  std::string name{};
  std::string value{};  // any bytes
  uint64_t count = 0;

  bool operator==(const Counted&) const = default;
};

// What the `count` steps of one name have counted, by value. For any thread.
class Tally {
 public:
  static constexpr size_t kLongestValue = 64;
  static constexpr Bytes kOther = "other";  // stands for the values past `max_values`

  // One thread's part. It takes a lock only for a value that is new to it, while the tally has room.
  class Shard {
   public:
    explicit Shard(std::shared_ptr<Tally> tally);
    Shard(const Shard&) = delete;
    ~Shard();

    void add(Bytes value);

   private:
    friend class Tally;

    std::atomic<uint64_t>& admit(Bytes value);

    std::shared_ptr<Tally> tally_;
    std::unordered_map<std::string, std::atomic<uint64_t>, BytesHash, std::equal_to<>> counts_;
    std::atomic<uint64_t>* other_ = nullptr;  // once the tally is full, and `counts_` has all of its values
  };

  explicit Tally(size_t max_values) : max_values_(max_values) {}

  void set_max_values(size_t max_values);
  void add(Bytes value, uint64_t count);
  std::map<std::string, uint64_t> counts() const;

 private:
  bool has_room_for(Bytes value) const;

  mutable std::mutex mutex_;
  size_t max_values_;
  std::map<std::string, uint64_t, std::less<>> totals_;  // every value, with what no live shard holds
  std::vector<const Shard*> shards_;
};

// Tallies by name, for as long as a pipeline counts into them. For one thread.
class Tallies {
 public:
  std::shared_ptr<Tally> named(const std::string& name, size_t max_values);
  std::vector<Counted> report() const;
  void add(const std::vector<Counted>& earlier);  // of the names that are in use

 private:
  std::map<std::string, std::weak_ptr<Tally>> tallies_;
};

}  // namespace culvert
