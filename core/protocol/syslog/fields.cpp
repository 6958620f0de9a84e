#include "core/protocol/syslog/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <stdexcept>

#include "core/protocol/syslog/parts.h"

namespace culvert {
namespace {

constexpr auto kSyslogFacilities =
    std::to_array<std::string_view>({"kern",   "user",   "mail",     "daemon", "auth",   "syslog", "lpr",    "news",
                                     "uucp",   "cron",   "authpriv", "ftp",    "ntp",    "audit",  "alert",  "clock",
                                     "local0", "local1", "local2",   "local3", "local4", "local5", "local6", "local7"});
constexpr auto kSyslogSeverities =
    std::to_array<std::string_view>({"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"});
constexpr auto kSyslogAliases =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"kernel", "kern"},
                                                                  {"security", "auth"},
                                                                  {"panic", "emerg"},
                                                                  {"emergency", "emerg"},
                                                                  {"critical", "crit"},
                                                                  {"error", "err"},
                                                                  {"warn", "warning"},
                                                                  {"informational", "info"}});

// Some bits of the priority.
class SyslogPriorityField final : public Field {
 public:
  SyslogPriorityField(std::span<const std::string_view> names, unsigned shift, unsigned mask)
      : names_(names), shift_(shift), mask_(mask) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const SyslogPriority priority = syslog_priority(message);
    return priority.size == 0 ? FieldValue() : FieldValue::named(names_, (priority.value & mask_) >> shift_);
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const SyslogPriority priority = syslog_priority(message);
    if (priority.size == 0) return SetResult::no_place;
    const std::optional<uint64_t> number = number_of(value.bytes);
    if (!number) return SetResult::cannot_carry;
    const fmt::format_int digits((priority.value & ~mask_) | *number << shift_);
    splice(message, message.substr(1, priority.size - 2), {digits.data(), digits.size()}, out);
    return SetResult::done;
  }

  std::string canonical(Bytes written) const override {
    if (const std::optional<uint64_t> number = number_of(written)) return std::string(names_[*number]);
    throw std::invalid_argument(
        fmt::format("expected a number from 0 to {}, or one of {}", names_.size() - 1, fmt::join(names_, ", ")));
  }

  FieldTraits traits() const override { return {.can_be_set = true, .names = names_}; }

 private:
  std::optional<uint64_t> number_of(Bytes written) const {
    const auto is = [&](Bytes name) { return name.size() == written.size() && boost::iequals(name, written); };
    for (const auto& [alias, name] : kSyslogAliases) {
      if (is(alias)) written = name;
    }
    const auto found = std::ranges::find_if(names_, is);
    if (found != names_.end()) return found - names_.begin();
    return whole_number(FieldValue::text(written), names_.size() - 1);
  }

  std::span<const std::string_view> names_;
  unsigned shift_;
  unsigned mask_;
};

// Some senders end even a counted message with an LF or a NUL, which is no part of its text.
Bytes without_syslog_ending(Bytes message) {
  if (message.ends_with('\0')) message.remove_suffix(1);
  if (message.ends_with('\n')) message.remove_suffix(message.ends_with("\r\n") ? 2 : 1);
  return message;
}

class SyslogPartField final : public Field {
 public:
  explicit SyslogPartField(Bytes SyslogParts::*part) : part_(part) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<SyslogParts> parts = syslog_parts(without_syslog_ending(message));
    if (!parts) return {};
    const Bytes found = (*parts).*part_;
    const bool is_missing =
        is_text() ? parts->is_rfc5424 && parts->text_lacks_space : found.empty() || (parts->is_rfc5424 && found == "-");
    return is_missing ? FieldValue() : FieldValue::text(found);
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const Bytes body = without_syslog_ending(message);
    std::optional<SyslogParts> parts = syslog_parts(body);
    if (!parts || ((*parts).*part_).data() == nullptr) return SetResult::no_place;
    Bytes& part = (*parts).*part_;
    const Bytes written = value.bytes.empty() && parts->is_rfc5424 && !is_text() ? "-" : value.bytes;
    if (!is_text() && !is_word(written, parts->is_rfc5424)) return SetResult::cannot_carry;

    const auto start = static_cast<size_t>(part.data() - body.data());
    out += body.substr(0, start);
    if (is_text() && parts->text_lacks_space) out += ' ';
    out += written;
    if (!is_text() && part.empty()) out += part_ == &SyslogParts::host ? " " : ": ";
    out += body.substr(start + part.size());

    // RFC 3164 has no escapes, so the one sure test of a word is to read the result. A text may be anything.
    part = written;
    const std::optional<SyslogParts> result = is_text() ? parts : syslog_parts(out);
    if (!result || result->is_rfc5424 != parts->is_rfc5424 || result->host != parts->host ||
        result->app != parts->app || result->text != parts->text) {
      // A word that suits a usual message is not at fault.
      constexpr Bytes kUsual = "<13>Jan  2 08:00:00 host app: text";
      out.clear();
      const bool is_sound = message != kUsual && set(kUsual, value, out) == SetResult::done;
      out.clear();
      return is_sound ? SetResult::no_place : SetResult::cannot_carry;
    }
    out += message.substr(body.size());
    return SetResult::done;
  }

  FieldTraits traits() const override { return {.can_be_set = true}; }

 private:
  bool is_text() const { return part_ == &SyslogParts::text; }

  bool is_word(Bytes word, bool is_rfc5424) const {
    const size_t longest = is_rfc5424 && part_ == &SyslogParts::app ? 48 : 255;
    return !word.empty() && word.size() <= longest &&
           std::ranges::all_of(word, [](char byte) { return byte > ' ' && byte <= '~'; });
  }

  Bytes SyslogParts::*part_;
};

}  // namespace

std::unique_ptr<const Field> syslog_field(std::string_view name) {
  if (name == "facility") return std::make_unique<SyslogPriorityField>(kSyslogFacilities, 3, 0xf8);
  if (name == "severity") return std::make_unique<SyslogPriorityField>(kSyslogSeverities, 0, 0x07);
  if (name == "host") return std::make_unique<SyslogPartField>(&SyslogParts::host);
  if (name == "app") return std::make_unique<SyslogPartField>(&SyslogParts::app);
  if (name == "text") return std::make_unique<SyslogPartField>(&SyslogParts::text);
  return nullptr;
}

}  // namespace culvert
