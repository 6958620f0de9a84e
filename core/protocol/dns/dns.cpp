#include "core/protocol/dns/dns.h"

#include "core/protocol/dns/fields.h"
#include "core/protocol/dns/question.h"

namespace culvert {
namespace {

constexpr uint8_t kIsResponse = 0x80;
constexpr uint8_t kOpcode = 0x78;
constexpr uint8_t kRecursionDesired = 0x01;
constexpr char kServerFailure = 2;
constexpr char kRefused = 5;

// Other opcodes, such as UPDATE, change something.
Expectation dns_expects(Bytes request) {
  const bool is_query = dns_question(request) && (request[2] & (kIsResponse | kOpcode)) == 0;
  return is_query ? Expectation::idempotent : Expectation::reply;
}

bool dns_error(Bytes request, RequestError error, Bytes /*text*/, std::string& out) {
  if (request.size() < kDnsHeaderSize) return false;
  const std::optional<Bytes> question = dns_question(request);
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
          .field_names = kDnsFieldNames,
          .field = dns_field,
          .expects = dns_expects,
          .error_reply = dns_error};
}

}  // namespace culvert
