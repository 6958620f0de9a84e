#include "core/net/leases.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

namespace culvert {
namespace {

// Each key has a range of its own: the byte that says "wanted", then one for each lease.
constexpr int kRangeBits = 20;

flock lock_on(uint64_t key, uint32_t byte, short type) {
  const auto start = static_cast<off_t>((key >> (kRangeBits + 2) << kRangeBits) + byte);
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = 1, .l_pid = 0};
}

// Returns the byte that it has locked, or 0.
uint32_t lock_first_free(const Descriptor& lease, uint64_t key, uint32_t limit) {
  for (uint32_t byte = 1; byte <= limit; ++byte) {
    flock lock = lock_on(key, byte, F_WRLCK);
    if (fcntl(lease.get(), F_OFD_SETLK, &lock) == 0) return byte;
  }
  return 0;
}

}  // namespace

Leases::Leases(int shared_file)
    : file_(shared_file < 0 ? memfd_create("leases", MFD_CLOEXEC) : fcntl(shared_file, F_DUPFD_CLOEXEC, 0)),
      path_("/proc/self/fd/" + std::to_string(file_.get())) {}

// Locks belong to an open file, which dup() would share.
Descriptor Leases::reopen() const { return Descriptor(open(path_.c_str(), O_RDWR | O_CLOEXEC)); }

Descriptor Leases::take(const LeaseKeys& keys, uint32_t limit) const {
  Descriptor lease = reopen();
  if (!lease || std::ranges::all_of(keys, [&](uint64_t key) { return lock_first_free(lease, key, limit) > 0; })) {
    return lease;
  }
  lease = {};
  errno = EAGAIN;
  return lease;
}

// A byte that it holds already counts as free to it, so any other lies after the first free one.
void Leases::renew(const Descriptor& lease, const LeaseKeys& keys, uint32_t limit) {
  for (const uint64_t key : keys) {
    const uint32_t byte = lock_first_free(lease, key, limit);
    flock later = lock_on(key, byte + 1, F_UNLCK);
    later.l_len = (1 << kRangeBits) - byte - 1;
    if (byte > 0) fcntl(lease.get(), F_OFD_SETLK, &later);
  }
}

Descriptor Leases::want(const LeaseKeys& keys) const {
  Descriptor request = reopen();
  for (const uint64_t key : keys) {
    flock lock = lock_on(key, 0, F_RDLCK);
    fcntl(request.get(), F_OFD_SETLK, &lock);
  }
  return request;
}

bool Leases::is_wanted(const LeaseKeys& keys) const {
  return std::ranges::any_of(keys, [this](uint64_t key) {
    flock lock = lock_on(key, 0, F_WRLCK);
    return fcntl(file_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  });
}

}  // namespace culvert
