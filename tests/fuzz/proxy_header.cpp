#include "core/framing/proxy_header.h"

#include "tests/fuzz/target.h"

namespace culvert::fuzz {
namespace {

using Status = ProxyHeader::Status;

bool is_same(const ProxyHeader& one, const ProxyHeader& other) {
  return one.status == other.status && one.size == other.size && one.addresses == other.addresses &&
         one.error == other.error;
}

}  // namespace

void test_one(Bytes input) {
  const ProxyHeader header = parse_proxy_header(input);
  assert(header.size <= input.size());
  assert(header.error.empty() == (header.status != Status::invalid));

  // However few of the bytes have come, the answer is the final one or "wait", and "wait" only while some are missing.
  for (size_t size = 0; size < input.size(); size += 1 + size / 128) {
    const ProxyHeader early = parse_proxy_header(input.substr(0, size));
    assert(early.status == Status::incomplete || is_same(early, header));
    assert(header.status != Status::complete || (early.status == Status::incomplete) == (size < header.size));
  }

  if (header.status != Status::complete) return;
  for (const ProxyVersion version : {ProxyVersion::v1, ProxyVersion::v2}) {
    const std::string made = make_proxy_header(version, header.addresses);
    assert(is_same(parse_proxy_header(made), {Status::complete, made.size(), header.addresses}));
  }
}

}  // namespace culvert::fuzz
