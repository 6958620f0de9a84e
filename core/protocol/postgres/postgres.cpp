#include "core/protocol/postgres/postgres.h"

#include "core/framing/wire_reader.h"

// A client's first packet has no type byte:
//
//   | size (4), which counts itself | a request's code, or the protocol's version (4) | the rest |
namespace culvert {
namespace postgres {
namespace {

using namespace std::string_view_literals;
using Kind = StartTls::Opening::Kind;

constexpr size_t kCancelRequest = 1234 << 16 | 5678;
constexpr size_t kSslRequest = 1234 << 16 | 5679;
constexpr size_t kGssEncRequest = 1234 << 16 | 5680;

constexpr size_t kHeaderSize = 8;
constexpr size_t kLongestStartUp = 4 + 10'000;  // that a server takes
// A cancel has a process id and a key, which had 4 bytes until version 3.2 of the protocol.
constexpr size_t kShortestCancel = kHeaderSize + 4 + 4;
constexpr size_t kLongestCancel = kHeaderSize + 4 + 256;
constexpr char kTlsHandshakeRecord = 0x16;

// An ErrorResponse, with the code that a server gives when pg_hba.conf has no line for a client.
constexpr Bytes kTlsRequired =
    "E\0\0\0\x47"
    "SFATAL\0VFATAL\0C28000\0Mthis port requires TLS; set sslmode=require\0\0"sv;
static_assert(kTlsRequired.size() == 1 + size_t{kTlsRequired[4]});

StartTls::Opening read_opening(Bytes start) {
  if (start.starts_with(kTlsHandshakeRecord)) return {Kind::direct};
  WireReader reader(start);
  const size_t size = reader.number(4);
  if (reader.overran()) return {};
  if (size < kHeaderSize || size > kLongestStartUp) return {Kind::plain};
  // Even a start-up that will be refused is read whole, since a close with bytes unread could destroy the error.
  if (start.size() < size) return {};
  const size_t code = reader.number(4);
  if (code == kSslRequest && size == kHeaderSize) return {Kind::request, size};
  if (code == kGssEncRequest && size == kHeaderSize) return {Kind::other_request, size};
  if (code == kCancelRequest && size >= kShortestCancel && size <= kLongestCancel) return {Kind::broadcast, size};
  return {Kind::plain};
}

}  // namespace
}  // namespace postgres

StartTls postgres_starttls() {
  return {.name = "postgres",
          .alpn = "postgresql",
          .read = postgres::read_opening,
          .request = Bytes("\0\0\0\x08\x04\xd2\x16\x2f", postgres::kHeaderSize),
          .yes = 'S',
          .no = 'N',
          .tls_required = postgres::kTlsRequired};
}

}  // namespace culvert
