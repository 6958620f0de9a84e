#include "core/protocol/dns/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <charconv>
#include <stdexcept>

#include "core/framing/wire_reader.h"
#include "core/protocol/dns/question.h"

namespace culvert {
namespace {

constexpr size_t kDnsOptType = 41;
constexpr auto kDnsTypes = std::to_array<std::pair<std::string_view, uint16_t>>(
    {{"A", 1},       {"NS", 2},       {"CNAME", 5},       {"SOA", 6},         {"NULL", 10},   {"PTR", 12},
     {"HINFO", 13},  {"MX", 15},      {"TXT", 16},        {"RP", 17},         {"AFSDB", 18},  {"SIG", 24},
     {"KEY", 25},    {"AAAA", 28},    {"LOC", 29},        {"SRV", 33},        {"NAPTR", 35},  {"CERT", 37},
     {"DNAME", 39},  {"DS", 43},      {"SSHFP", 44},      {"IPSECKEY", 45},   {"RRSIG", 46},  {"NSEC", 47},
     {"DNSKEY", 48}, {"DHCID", 49},   {"NSEC3", 50},      {"NSEC3PARAM", 51}, {"TLSA", 52},   {"SMIMEA", 53},
     {"CDS", 59},    {"CDNSKEY", 60}, {"OPENPGPKEY", 61}, {"CSYNC", 62},      {"ZONEMD", 63}, {"SVCB", 64},
     {"HTTPS", 65},  {"SPF", 99},     {"TKEY", 249},      {"TSIG", 250},      {"IXFR", 251},  {"AXFR", 252},
     {"ANY", 255},   {"URI", 256},    {"CAA", 257}});

// The question, if no record depends on it. Any but EDNS's may point into its name, answer it or sign it.
std::optional<Bytes> changeable_dns_question(Bytes message) {
  const std::optional<Bytes> question = dns_question(message);
  if (!question) return std::nullopt;
  const size_t records = WireReader(message.substr(6)).number(6);
  WireReader reader(message.substr(kDnsHeaderSize + question->size()));
  if (records == 1 && reader.number(3) == kDnsOptType) {
    reader.take(6);
    reader.counted(2);
  } else if (records != 0) {
    return std::nullopt;
  }
  return reader.ended_exactly() ? question : std::nullopt;
}

// A dot in a label is \046 rather than \. so that not even a test of the name's end can take it for a separator.
void append_dns_name(Bytes labels, std::string& out) {
  WireReader reader(labels);
  Bytes separator;
  for (Bytes label; !(label = reader.counted(1)).empty(); separator = ".") {
    out += separator;
    for (const uint8_t byte : label) {
      if (byte <= ' ' || byte > '~' || byte == '.' || byte == '\\') {
        fmt::format_to(std::back_inserter(out), "\\{:03}", byte);
      } else {
        out += static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
      }
    }
  }
}

// One byte of a label as a zone file writes it: itself, \X or \DDD.
std::optional<char> take_dns_byte(Bytes& name) {
  size_t size = 1;
  auto byte = static_cast<uint8_t>(name[0]);
  if (byte == '\\') {
    if (name.size() < 2) return std::nullopt;
    byte = static_cast<uint8_t>(name[1]);
    size = byte >= '0' && byte <= '9' ? 4 : 2;
  }
  if (size == 4) {
    if (name.size() < size) return std::nullopt;
    const auto [end, error] = std::from_chars(name.data() + 1, name.data() + size, byte);
    if (error != std::errc() || end != name.data() + size) return std::nullopt;
  }
  name.remove_prefix(size);
  return static_cast<char>(byte);
}

// Returns false if the text is no name.
bool append_dns_labels(Bytes name, std::string& out) {
  const size_t start = out.size();
  if (name == ".") name = {};
  while (!name.empty()) {
    const size_t count_at = out.size();
    out += '\0';
    while (!name.empty() && name[0] != '.') {
      const std::optional<char> byte = take_dns_byte(name);
      if (!byte) return false;
      out += *byte;
    }
    const size_t size = out.size() - count_at - 1;
    if (size == 0 || size > kLongestDnsLabel) return false;
    out[count_at] = static_cast<char>(size);
    if (!name.empty()) name.remove_prefix(1);
  }
  out += '\0';
  return out.size() - start <= kLongestDnsName;
}

class DnsName final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    const std::optional<Bytes> question = dns_question(message);
    if (!question) return {};
    context.scratch.clear();
    append_dns_name(*question, context.scratch);
    return FieldValue::text(context.scratch);
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<Bytes> question = changeable_dns_question(message);
    if (!question) return SetResult::no_place;
    out += message.substr(0, kDnsHeaderSize);
    if (!append_dns_labels(value.bytes, out)) {
      out.clear();
      return SetResult::cannot_carry;
    }
    out += message.substr(kDnsHeaderSize + question->size() - 4);
    return SetResult::done;
  }

  std::string canonical(Bytes written) const override {
    std::string labels;
    if (!append_dns_labels(written, labels)) {
      throw std::invalid_argument("expected a DNS name: labels of 1 to 63 bytes between dots, and 253 bytes at most");
    }
    std::string name;
    append_dns_name(labels, name);
    return name;
  }

  FieldTraits traits() const override { return {.can_be_set = true, .letters = FieldTraits::Case::lower}; }
};

class DnsType final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    const std::optional<Bytes> question = dns_question(message);
    return question ? type_in(*question).get(message, context) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<Bytes> question = changeable_dns_question(message);
    if (!question) return SetResult::no_place;
    const std::optional<uint64_t> type = number_of(value.bytes);
    if (!type) return SetResult::cannot_carry;
    return type_in(*question).set(message, FieldValue::number(std::to_string(*type)), out);
  }

  std::string canonical(Bytes written) const override {
    if (const std::optional<uint64_t> type = number_of(written)) return std::to_string(*type);
    std::string words = "expected a number from 0 to 65535, or one of";
    for (const auto& [name, type] : kDnsTypes) words += fmt::format("{} {}", type == 1 ? "" : ",", name);
    throw std::invalid_argument(words);
  }

  FieldTraits traits() const override { return {.can_be_set = true, .is_number = true}; }

 private:
  static NumberField type_in(Bytes question) { return {kDnsHeaderSize + question.size() - 4, 2}; }

  static std::optional<uint64_t> number_of(Bytes written) {
    for (const auto& [name, type] : kDnsTypes) {
      if (name.size() == written.size() && boost::iequals(name, written)) return type;
    }
    if (boost::istarts_with(written, "TYPE")) written.remove_prefix(4);  // RFC 3597
    return whole_number(FieldValue::text(written), 0xffff);
  }
};

}  // namespace

std::unique_ptr<const Field> dns_field(std::string_view name) {
  if (name == "id") return std::make_unique<NumberField>(0, 2);
  if (name == "name") return std::make_unique<DnsName>();
  if (name == "type") return std::make_unique<DnsType>();
  return nullptr;
}

}  // namespace culvert
