#include <fmt/chrono.h>
#include <fmt/compile.h>

#include <algorithm>
#include <array>

#include "core/base/host_name.h"
#include "core/pipeline/field_set.h"
#include "core/pipeline/stream_owner.h"

namespace culvert {
namespace {

ClientInfo client_of(const FieldContext& context) { return context.owner ? context.owner->client() : ClientInfo(); }

FieldValue text_or_missing(Bytes text) { return text.empty() ? FieldValue() : FieldValue::text(text); }

FieldValue whole_message(Bytes message, FieldContext& /*context*/) { return FieldValue::text(message); }

FieldValue message_size(Bytes message, FieldContext& context) {
  return FieldValue::number(message.size(), context.scratch);
}

FieldValue client_ip(Bytes /*message*/, FieldContext& context) {
  const Endpoint address = client_of(context).address;
  if (!address.known()) return {};
  address.ip.write_to(context.scratch);
  return FieldValue::text(context.scratch);
}

FieldValue client_port(Bytes /*message*/, FieldContext& context) {
  const Endpoint address = client_of(context).address;
  return address.known() ? FieldValue::number(address.port, context.scratch) : FieldValue();
}

FieldValue listener_name(Bytes /*message*/, FieldContext& context) {
  return text_or_missing(client_of(context).listener);
}

FieldValue tls_sni(Bytes /*message*/, FieldContext& context) { return text_or_missing(client_of(context).server_name); }

FieldValue tls_client_name(Bytes /*message*/, FieldContext& context) {
  return context.owner ? text_or_missing(context.owner->client_name()) : FieldValue();
}

// The calendar costs far more than the clock, so it is consulted once a second.
FieldValue time_now(Bytes /*message*/, FieldContext& context) {
  using namespace std::chrono;
  thread_local std::pair<sys_seconds, std::string> last;
  const auto now = system_clock::now();
  const sys_seconds second = floor<seconds>(now);
  if (last.first != second) {
    last.first = second;
    last.second.clear();
    fmt::format_to(std::back_inserter(last.second), "{:%FT%T}", fmt::gmtime(system_clock::to_time_t(second)));
  }
  context.scratch = last.second;
  fmt::format_to(std::back_inserter(context.scratch), FMT_COMPILE(".{:03}Z"), (now - second) / 1ms);
  return FieldValue::text(context.scratch);
}

std::string as_written(Bytes written) { return std::string(written); }

std::string canonical_sni(Bytes written) { return canonical_host_name(written); }

struct Builtin {
  std::string_view name;
  FieldValue (*get)(Bytes message, FieldContext& context);
  FieldTraits traits{.needs_message = false};
  std::string (*canonical)(Bytes written) = as_written;
};

constexpr std::array kBuiltins{
    Builtin{kMessageField, whole_message, {.can_be_set = true}},
    Builtin{"size", message_size, {.is_number = true}},
    Builtin{"client.ip", client_ip, {.needs_message = false, .is_client_ip = true}},
    Builtin{"client.port", client_port, {.needs_message = false, .is_number = true}},
    Builtin{"listener", listener_name},
    Builtin{"tls.sni", tls_sni, {.needs_message = false, .letters = FieldTraits::Case::lower}, canonical_sni},
    Builtin{"tls.client_name", tls_client_name},
    Builtin{"time", time_now},
};

class BuiltinField final : public Field {
 public:
  explicit BuiltinField(const Builtin& row) : row_(row) {}

  FieldValue get(Bytes message, FieldContext& context) const override { return row_.get(message, context); }
  std::string canonical(Bytes written) const override { return row_.canonical(written); }
  FieldTraits traits() const override { return row_.traits; }

  // Only the whole message can be.
  SetResult set(Bytes /*message*/, FieldValue value, std::string& out) const override {
    if (!row_.traits.can_be_set) return SetResult::no_place;
    out += value.bytes;
    return SetResult::done;
  }

 private:
  const Builtin& row_;
};

}  // namespace

std::span<const std::string_view> builtin_field_names() {
  static constexpr auto kNames = [] {
    std::array<std::string_view, kBuiltins.size()> names;
    std::ranges::transform(kBuiltins, names.begin(), &Builtin::name);
    return names;
  }();
  return kNames;
}

FieldPointer make_builtin_field(std::string_view name) {
  const auto* row = std::ranges::find(kBuiltins, name, &Builtin::name);
  return row == kBuiltins.end() ? nullptr : std::make_shared<BuiltinField>(*row);
}

}  // namespace culvert
