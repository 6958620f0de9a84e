#include "core/framing/client_hello.h"

#include "core/base/host_name.h"
#include "core/framing/wire_reader.h"

namespace culvert {
namespace {

//   record:   | type: 1 | version: 2 | length: 2 | a piece of the message |
//   message:  | type: 1 | length: 3 | body |
constexpr Bytes kHandshakeRecordStart = "\x16\x03";
constexpr size_t kRecordHeaderSize = 5;
constexpr size_t kLongestRecord = 16 * kKiB;
constexpr size_t kMessageHeaderSize = 4;
constexpr char kClientHelloType = 1;
constexpr size_t kLongestHello = 64 * kKiB;
constexpr size_t kLongestHelloRecords = 128 * kKiB;
constexpr size_t kLongestServerName = 255;
constexpr size_t kServerNameExtension = 0;
constexpr size_t kAlpnExtension = 16;

ClientHello bad_hello(std::string_view cause) { return {.status = ClientHello::Status::invalid, .error = cause}; }

bool may_be_handshake_record(Bytes input) { return kHandshakeRecordStart.starts_with(input.substr(0, 2)); }

// The first bytes of the message, as far as the input has them.
std::string join_records(Bytes input, size_t wanted) {
  std::string message;
  while (message.size() < wanted && input.size() > kRecordHeaderSize) {
    const Bytes piece = input.substr(kRecordHeaderSize, WireReader(input.substr(3)).number(2));
    if (piece.empty() || !may_be_handshake_record(input)) break;
    message += piece.substr(0, wanted - message.size());
    input.remove_prefix(kRecordHeaderSize + piece.size());
  }
  return message;
}

// A list with one host name: RFC 6066 allows one name of each type, and defines no other type.
bool read_server_name(Bytes extension, ClientHello& hello) {
  WireReader outer(extension);
  WireReader list(outer.counted(2));
  const size_t type = list.number(1);
  const Bytes name = list.counted(2);
  hello.server_name = canonical_host_name(name);
  return outer.ended_exactly() && list.ended_exactly() && type == 0 && !hello.server_name.empty() &&
         name.size() <= kLongestServerName && name.find('\0') == Bytes::npos;
}

bool read_protocols(Bytes extension, ClientHello& hello) {
  WireReader outer(extension);
  WireReader list(outer.counted(2));
  do {
    if (hello.alpn.emplace_back(list.counted(1)).empty()) return false;
  } while (!list.empty());
  return outer.ended_exactly();
}

ClientHello parse_hello_body(Bytes bytes) {
  WireReader body(bytes);
  body.take(2 + 32);  // version, random
  body.counted(1);    // session
  body.counted(2);    // ciphers
  body.counted(1);    // compression
  WireReader extensions(body.empty() ? Bytes() : body.counted(2));
  if (!body.ended_exactly()) return bad_hello("the lengths inside the ClientHello do not add up");

  ClientHello hello{.status = ClientHello::Status::complete};
  while (!extensions.empty()) {
    const size_t type = extensions.number(2);
    const Bytes data = extensions.counted(2);
    if (extensions.overran()) return bad_hello("an extension runs past the end of the ClientHello");
    // Given two, we and the server might each believe a different one.
    if (type == kServerNameExtension && !(hello.server_name.empty() && read_server_name(data, hello))) {
      return bad_hello("the ClientHello has a malformed or repeated server name");
    }
    if (type == kAlpnExtension && !(hello.alpn.empty() && read_protocols(data, hello))) {
      return bad_hello("the ClientHello has a malformed or repeated ALPN list");
    }
  }
  return hello;
}

}  // namespace

ClientHello parse_client_hello(Bytes input, HelloProgress* progress) {
  if (!may_be_handshake_record(input)) return {.status = ClientHello::Status::not_tls};
  input = input.substr(0, kLongestHelloRecords);

  const std::string header = join_records(input, kMessageHeaderSize);
  if (!header.empty() && header.front() != kClientHelloType) return bad_hello("the first message is not a ClientHello");
  const size_t size = kMessageHeaderSize + (header.empty() ? 0 : WireReader(Bytes(header).substr(1)).number(3));
  if (size > kLongestHello) return bad_hello("the ClientHello is larger than 64 KiB");

  HelloProgress from_start;
  HelloProgress& passed = progress ? *progress : from_start;
  for (;;) {
    const Bytes record = input.substr(passed.offset);
    if (!may_be_handshake_record(record)) return bad_hello("another kind of record interrupts the ClientHello");
    if (record.size() < kRecordHeaderSize) break;
    const size_t length = WireReader(record.substr(3)).number(2);
    if (length == 0 || length > kLongestRecord) return bad_hello("a TLS record is empty or larger than 16 KiB");
    if (record.size() < kRecordHeaderSize + length) break;
    if (passed.message_bytes + length >= size) {
      return parse_hello_body(Bytes(join_records(input, size)).substr(kMessageHeaderSize));
    }
    passed.offset += kRecordHeaderSize + length;
    passed.message_bytes += length;
  }
  return input.size() < kLongestHelloRecords ? ClientHello{} : bad_hello("the ClientHello's records pass 128 KiB");
}

}  // namespace culvert
