#include "config/scalars.h"

#include <fmt/core.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <charconv>
#include <cmath>

#include "config/section.h"

namespace culvert::config {
namespace {

constexpr Duration kLongestDuration = 365 * 24h;
constexpr std::string_view kTextSchema = R"({"type":["string","number"]})";

struct Unit {
  std::string_view name;  // in lower case
  double scale;
};

constexpr std::array kTimeUnits{Unit{"us", 1e3}, Unit{"ms", 1e6},   Unit{"s", 1e9},
                                Unit{"m", 60e9}, Unit{"h", 3600e9}, Unit{"d", 86400e9}};
constexpr std::array kSizeUnits{Unit{"", 1},     Unit{"b", 1},        Unit{"kb", 1e3}, Unit{"kib", 0x1p10},
                                Unit{"mb", 1e6}, Unit{"mib", 0x1p20}, Unit{"gb", 1e9}, Unit{"gib", 0x1p30}};

struct Quantity {
  std::string_view digits;
  std::string unit;  // in lower case
};

Quantity split_quantity(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  text.remove_prefix(digits.size());
  if (text.starts_with(' ')) text.remove_prefix(1);
  return {digits, lower(text)};
}

std::optional<double> scaled(const Quantity& quantity, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(quantity.digits.begin(), quantity.digits.end(), number);
  const auto unit = std::ranges::find(units, quantity.unit, &Unit::name);
  if (error != std::errc() || end != quantity.digits.end() || unit == units.end()) return std::nullopt;
  return number * unit->scale;
}

Duration read_duration(const Value& value) {
  const Quantity quantity = split_quantity(value.text());
  if (!quantity.digits.empty() && quantity.unit.empty()) {
    value.fail(fmt::format("{} needs a unit: ms, s, m or h", quote(quantity.digits)));
  }
  const std::optional<double> nanoseconds = scaled(quantity, kTimeUnits);
  if (!nanoseconds) value.fail_expecting("a duration such as 250ms, 1.5s, 2m or 1h");
  if (*nanoseconds > to_seconds(kLongestDuration) * 1e9) value.fail_expecting("at most 365d");
  return std::chrono::nanoseconds(std::llround(*nanoseconds));
}

// `off` is what that word means, if it is allowed.
Type<Duration> duration_type(bool zero_allowed, std::optional<Duration> off) {
  const Schema number =
      schema::shared("duration", schema::or_variable(R"({"type":"string","pattern":"^[0-9.]+ ?(us|ms|s|m|h|d)$"})"));
  const std::string_view word = "off";
  return {off ? schema::any_of(number, schema::words({&word, 1})) : number, [=](const Value& value) {
            if (off && value.flag() == false) return *off;
            const Duration duration = read_duration(value);
            if (duration == 0s && !zero_allowed)
              value.fail_expecting(off ? "more than zero, or off" : "more than zero");
            return duration;
          }};
}

std::string size_text(size_t bytes) {
  if (bytes >= kMiB && bytes % kMiB == 0) return fmt::format("{}MiB", bytes / kMiB);
  return bytes >= kKiB && bytes % kKiB == 0 ? fmt::format("{}KiB", bytes / kKiB) : fmt::format("{}", bytes);
}

double read_size(const Value& value) {
  const Quantity quantity = split_quantity(value.text());
  const std::optional<double> bytes = scaled(quantity, kSizeUnits);
  const bool fraction_of_a_byte = quantity.unit.size() < 2 && quantity.digits.find('.') != std::string_view::npos;
  if (bytes && !fraction_of_a_byte) return std::round(*bytes);
  if (!quantity.digits.empty() && (quantity.unit == "k" || quantity.unit == "m" || quantity.unit == "g")) {
    value.fail(fmt::format("{0} is ambiguous; write {1}{2}iB for units of 1024, or {1}{2}B for units of 1000",
                           quote(value.text()), quantity.digits, static_cast<char>(std::toupper(quantity.unit[0]))));
  }
  value.fail_expecting("a size such as 65535, 64KiB or 1MB");
}

std::string from_hex(std::string_view digits, const Value& value) {
  std::string bytes;
  try {
    for (size_t end = 0, start = 0; (start = digits.find_first_not_of(" \t\n", end)) != std::string_view::npos;) {
      end = digits.find_first_of(" \t\n", start);
      std::string_view group = digits.substr(start, end - start);
      if (group.starts_with("0x")) group.remove_prefix(2);
      boost::algorithm::unhex(group.begin(), group.end(), std::back_inserter(bytes));
    }
  } catch (const boost::algorithm::hex_decode_error&) {
    value.fail_expecting("pairs of hex digits, such as \"1c 0d\"");
  }
  return bytes;
}

std::string not_empty(std::string text, const Value& value) {
  if (text.empty()) value.fail("the value is empty");
  return text;
}

}  // namespace

Type<std::string> any_text() {
  return {std::string(kTextSchema), [](const Value& value) { return value.text(); }};
}

Type<std::string> text() { return then(any_text(), not_empty); }

Type<std::string> regex() {
  return then(text(), [](std::string pattern, const Value& value) {
    if (pattern.ends_with('\n'))
      value.warn(R"(this ends in a line break; write |- in place of |, or '\n' if it is meant)");
    // The one escape that YAML and RE2 both have, with different meanings.
    if (pattern.find('\b') == std::string::npos) return pattern;
    value.fail(R"(in double quotes \b is a backspace; write a regex in 'single quotes')");
  });
}

Type<bool> boolean() {
  return {schema::shared("boolean", schema::or_variable(R"({"enum":[true,false,"on","off","yes","no"]})")),
          [](const Value& value) {
            if (const std::optional<bool> flag = value.flag()) return *flag;
            value.fail_expecting("true or false");
          }};
}

Type<int64_t> integer(int64_t least, int64_t most) {
  return {schema::or_variable(fmt::format(R"({{"type":"integer","minimum":{},"maximum":{}}})", least, most)),
          [least, most](const Value& value) {
            std::string_view digits = value.text();
            if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
            int64_t number = 0;
            const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
            if (error != std::errc() || end != digits.end() || number < least || number > most) {
              value.fail_expecting(fmt::format("a whole number from {} to {}", least, most));
            }
            return number;
          }};
}

Type<size_t> size(size_t least, size_t most) {
  const std::string body = R"({"type":["integer","string"],"minimum":0,"pattern":"^[0-9.]+ ?(([kKMG]i?)?B)?$"})";
  return {schema::shared("size", schema::or_variable(body)), [least, most](const Value& value) {
            const double bytes = read_size(value);
            if (bytes < static_cast<double>(least) || bytes > static_cast<double>(most)) {
              value.fail_expecting(fmt::format("a size from {} to {}", size_text(least), size_text(most)));
            }
            return static_cast<size_t>(bytes);
          }};
}

Type<std::string> any_bytes() {
  struct Hex {
    std::string bytes;
  };
  const auto hex = section<Hex>({{"hex", &Hex::bytes, then(any_text(), from_hex),
                                  "Pairs of hex digits, with or without spaces.", Need::required}});
  return shared("bytes",
                scalar_or_map(any_text(), then(hex, [](Hex read, const Value&) { return std::move(read.bytes); })));
}

Type<std::string> bytes() {
  return then(any_bytes(), [](std::string read, const Value& value) {
    if (value.is(Node::Kind::scalar) && (read.ends_with("\\n") || read.ends_with("\\r"))) {
      value.warn(R"(this ends in a backslash and a letter; \r and \n are line ends only in "double quotes")");
    }
    return not_empty(std::move(read), value);
  });
}

Type<Duration> period() { return duration_type(false, std::nullopt); }
Type<Duration> timeout() { return duration_type(false, kOff); }
Type<Duration> delay_or_off() { return duration_type(true, kOff); }
Type<Duration> delay() { return duration_type(true, Duration::zero()); }

}  // namespace culvert::config
