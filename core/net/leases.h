#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/base/time.h"
#include "core/net/descriptor.h"

namespace culvert {

// A connection counts for its address, whoever dials that, and for its upstream's use of the address.
using LeaseKeys = std::array<uint64_t, 2>;

// Limits the connections to a server over all threads and processes of the service. A lease is a lock on one byte of a
// shared file, held by a descriptor: it moves with its connection in an upgrade, and a crash frees it. Thread-safe.
class Leases {
 public:
  static constexpr Duration kRetry = 10ms;  // how often to try for a lease that has been asked for

  explicit Leases(int shared_file = -1);  // without one, the limits hold for this object's users alone

  // One of the `limit` leases for each key. If all are out, nothing, with errno EAGAIN.
  Descriptor take(const LeaseKeys& keys, uint32_t limit) const;
  // Makes a lease that was handed over count for each key, if there is room.
  static void renew(const Descriptor& lease, const LeaseKeys& keys, uint32_t limit);

  // While the result lives, is_wanted() asks the holders to give one up.
  Descriptor want(const LeaseKeys& keys) const;
  bool is_wanted(const LeaseKeys& keys) const;

 private:
  Descriptor reopen() const;

  Descriptor file_;
  std::string path_;
};

}  // namespace culvert
