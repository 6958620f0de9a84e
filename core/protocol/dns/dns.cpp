#include "core/protocol/dns/dns.h"

#include "core/framing/wire_reader.h"

// RFC 1035, section 4.1:
//
//   | id (2) | flags (2) | questions (2) | three more counts (6) | name, as counted labels | type (2) | class (2) |

namespace culvert {
namespace {

constexpr size_t kDnsHeaderSize = 12;
constexpr size_t kLongestLabel = 63;
constexpr uint8_t kIsResponse = 0x80;
constexpr uint8_t kOpcode = 0x78;
constexpr uint8_t kRecursionDesired = 0x01;
constexpr char kServerFailure = 2;
constexpr char kRefused = 5;

// The message's question, if it has exactly one.
std::optional<Bytes> question_of(Bytes message) {
  WireReader reader(message);
  reader.take(4);
  if (reader.number(2) != 1) return std::nullopt;
  reader.take(6);
  size_t size = 1 + 4;
  for (Bytes label; !(label = reader.counted(1)).empty(); size += 1 + label.size()) {
    if (label.size() > kLongestLabel) return std::nullopt;
  }
  reader.take(4);
  return reader.overran() ? std::nullopt : std::optional(message.substr(kDnsHeaderSize, size));
}

std::unique_ptr<const Field> dns_field(std::string_view name) {
  return name == "id" ? std::make_unique<NumberField>(0, 2) : nullptr;
}

// Other opcodes, such as UPDATE, change something.
Expectation dns_expects(Bytes request) {
  const bool is_query = question_of(request) && (request[2] & (kIsResponse | kOpcode)) == 0;
  return is_query ? Expectation::idempotent : Expectation::reply;
}

bool dns_error(Bytes request, RequestError error, Bytes /*text*/, std::string& out) {
  if (request.size() < kDnsHeaderSize) return false;
  const std::optional<Bytes> question = question_of(request);
  out += request.substr(0, 2);
  out += static_cast<char>(kIsResponse | (request[2] & (kOpcode | kRecursionDesired)));
  out += error == RequestError::refused ? kRefused : kServerFailure;
  out += {0, static_cast<char>(question ? 1 : 0), 0, 0, 0, 0, 0, 0};
  out += question.value_or(Bytes());
  return true;
}

}  // namespace

Protocol dns_protocol() {
  return {.name = "dns",
          .description = "DNS over TCP.",
          .framing = LengthFieldSpec{.length_bytes = 2},
          .id = IdField{.offset = 2, .bytes = 2},
          .has_idempotent_requests = true,
          .field_prefix = "dns",
          .field = dns_field,
          .expects = dns_expects,
          .error_reply = dns_error};
}

}  // namespace culvert
