#include "core/protocol/dns/dns.h"

#include <algorithm>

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

// RFC 7766, section 7. Some errors come with no question.
bool dns_fits(Bytes request, Bytes reply) {
  const std::optional<Bytes> question = dns_question(reply);
  if (!question) return true;
  const Bytes asked = request.substr(std::min(kDnsHeaderSize, request.size()), question->size());
  if (asked == *question) return true;
  // The length of a label is never a letter.
  const auto folded = [](char byte) { return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte; };
  const size_t name = question->size() - 4;
  return asked.size() == question->size() && asked.substr(name) == question->substr(name) &&
         std::ranges::equal(asked.substr(0, name), question->substr(0, name), {}, folded, folded);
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
          .error_reply = dns_error,
          .gateway = GatewayTraits{.fits = dns_fits, .caps_requests = true}};
}

}  // namespace culvert
