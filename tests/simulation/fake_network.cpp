#include "tests/simulation/fake_network.h"

#include <algorithm>

#include "tests/simulation/allocations.h"

namespace culvert::sim {

int FakeNetwork::connect(const SocketAddress& address, const std::optional<IpAddress>& /*source*/,
                         Readiness& readiness) {
  const AllocationScope scope(AllocationScope::ignored);
  const int socket = kernel_.connect(address.address().to_string());
  watch(socket, readiness, true);
  return socket;
}

int FakeNetwork::socket_pair(std::array<Descriptor, 2>& ends) {
  if (kernel_.spare_pairs == 0) return -EMFILE;
  --kernel_.spare_pairs;
  const auto [one, other] = kernel_.unix_pair();
  ends = {Descriptor(one), Descriptor(other)};
  return 0;
}

int FakeNetwork::watch(int socket, Readiness& readiness, bool writes) {
  kernel_.watch(socket, &scheduler_, &readiness, writes);
  return 0;
}

ssize_t FakeNetwork::write(int socket, Bytes bytes, bool /*is_last*/) {
  const AllocationScope scope(AllocationScope::ignored);
  ++kernel_.write_calls;
  return has_crashed_ ? -EAGAIN : kernel_.write(socket, bytes);
}

// There are few, so that the copying fallback runs too.
Pipe* FakeNetwork::borrow_pipe() {
  const AllocationScope scope(AllocationScope::ignored);
  if (pipes_lent_ == 2) return nullptr;
  ++pipes_lent_;
  return new FakePipe();
}

void FakeNetwork::return_pipe(Pipe* pipe) {
  --pipes_lent_;
  delete static_cast<FakePipe*>(pipe);
}

ssize_t FakeNetwork::fill_pipe(Pipe& pipe, int socket) {
  const AllocationScope scope(AllocationScope::ignored);
  std::string& bytes = static_cast<FakePipe&>(pipe).bytes;
  bytes.resize(48 * kKiB);
  const ssize_t result = kernel_.read(socket, bytes);
  pipe.size = std::max<ssize_t>(result, 0);
  bytes.resize(pipe.size);
  kernel_.spliced += pipe.size;
  return result;
}

ssize_t FakeNetwork::drain_pipe(Pipe& pipe, int socket) {
  const AllocationScope scope(AllocationScope::ignored);
  std::string& bytes = static_cast<FakePipe&>(pipe).bytes;
  ssize_t result = kernel_.write(socket, bytes);
  if (result == -ECONNRESET && bytes.size() > 1) result = 1;  // splice() reports a part, and the error is gone
  pipe.size = bytes.erase(0, std::max<ssize_t>(result, 0)).size();
  return result;
}

ssize_t FakeNetwork::read_pipe(Pipe& pipe, MutableBytes into) {
  std::string& bytes = static_cast<FakePipe&>(pipe).bytes;
  const size_t size = bytes.copy(into.data(), into.size());
  pipe.size = bytes.erase(0, size).size();
  return static_cast<ssize_t>(size);
}

}  // namespace culvert::sim
