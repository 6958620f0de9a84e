#include "core/protocol/syslog/parts.h"

#include <algorithm>

// RFC 5424:  <PRI>1 TIMESTAMP HOST APP PROCID MSGID STRUCTURED-DATA TEXT
// RFC 3164:  <PRI>Jan  2 08:00:00 HOST APP[PID]: TEXT        where senders leave out any part but the first
// Cisco:     <PRI>12: HOST: *Jan  2 08:00:00.123 UTC: %SYS-5-CONFIG_I: TEXT

namespace culvert {
namespace {

// Each function takes what it names from the front, if that is there.
class SyslogReader {
 public:
  explicit SyslogReader(Bytes text) : rest_(text) {}

  std::optional<SyslogParts> parts() {
    const Bytes start = rest_;
    if (take("1 ") && (take("-") || rfc3339_time()) && take(" ")) return rfc5424();
    rest_ = start;
    return rfc3164();
  }

 private:
  std::optional<SyslogParts> rfc5424() {
    SyslogParts parts{.is_rfc5424 = true};
    Bytes other;
    for (Bytes* word : {&parts.host, &parts.app, &other, &other}) {
      *word = take_while([](char byte) { return byte != ' '; });
      if (word->empty() || !take(" ")) return std::nullopt;
    }
    if (!structured_data()) return std::nullopt;
    parts.text_lacks_space = !take(" ");
    if (parts.text_lacks_space && !rest_.empty()) return std::nullopt;
    take("\xef\xbb\xbf");
    parts.text = rest_;
    return parts;
  }

  bool structured_data() {
    if (!rest_.starts_with('[')) return take("-");
    while (take("[")) {
      bool in_value = false;
      size_t at = 0;
      for (; at < rest_.size() && (in_value || rest_[at] != ']'); ++at) {
        if (rest_[at] == '"') in_value = !in_value;
        if (rest_[at] == '\\' && in_value) ++at;
      }
      if (at >= rest_.size()) return false;
      rest_.remove_prefix(at + 1);
    }
    return true;
  }

  SyslogParts rfc3164() {
    SyslogParts parts;
    const bool has_time = timestamp() || cisco_header(parts.host);
    if (has_time && parts.host.empty()) parts.host = host();
    parts.app = tag(has_time);
    parts.text_lacks_space = !parts.app.empty() && !take(" ");
    parts.text = rest_;
    return parts;
  }

  // Whether it has a timestamp. Without one, it is a header only if a %FACILITY follows.
  bool cisco_header(Bytes& origin) {
    const Bytes start = rest_;
    Bytes word;
    for (int words = 0; words < 3; ++words) {
      word = take_while([](char byte) { return is_name(byte) || byte == ':'; });
      if (!word.ends_with(':') || !take(" ")) break;
      word.remove_suffix(1);
      const bool is_counter = std::ranges::all_of(word, is_digit);
      // Otherwise it is the tag of a text that happens to start with a date.
      const Bytes before_time = rest_;
      if (timestamp() && (rest_.starts_with('%') || (words > 0 && is_digit(start[0])) || is_counter)) {
        if (!is_counter) origin = word;
        return true;
      }
      rest_ = before_time;
      if (rest_.starts_with('%') && is_digit(start[0])) return false;
    }
    rest_ = start;
    return false;
  }

  // With the space after it.
  bool timestamp() {
    const Bytes start = rest_;
    take(" ");
    if (!take("*")) take(".");  // Cisco's marks for a clock that is not in step
    if (bsd_time() || rfc3339_time()) {
      take(":");
      if (take(" ")) return true;
    }
    rest_ = start;
    return false;
  }

  bool bsd_time() {
    const Bytes start = rest_;
    if (month() && (shape("  9 ") || shape(" 99 ") || shape(" 9 "))) {
      shape("9999 ");
      if (shape("99:99:99")) {
        if (take(".")) take_while(is_digit);
        year_and_zone();
        return true;
      }
    }
    rest_ = start;
    return false;
  }

  bool month() {
    constexpr Bytes kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";
    for (size_t at = 0; at < kMonths.size(); at += 3) {
      if (take({kMonths.data() + at, 3})) return true;
    }
    return false;
  }

  // A zone could as well be a tag, such as CRON, so it counts only before Cisco's %FACILITY.
  void year_and_zone() {
    Bytes start = rest_;
    if (shape(" 2999") && (rest_.starts_with(' ') || rest_.starts_with(':'))) start = rest_;
    rest_ = start;
    const auto is_capital = [](char byte) { return byte >= 'A' && byte <= 'Z'; };
    if (!take(" ") || take_while(is_capital).empty() || !rest_.starts_with(": %")) rest_ = start;
  }

  bool rfc3339_time() {
    if (!shape("9999-99-99T99:99:99")) return false;
    if (take(".")) take_while(is_digit);
    if (!take("Z") && (take("+") || take("-")) && !shape("99:99")) shape("9999");
    return true;
  }

  Bytes host() {
    const Bytes start = rest_;
    const Bytes word = take_while([](char byte) { return is_name(byte) || byte == ':' || byte == '%'; });
    if (is_host(word) && take(" ")) {
      take(": ");  // as a Cisco ASA writes
      return word;
    }
    rest_ = start;
    return rest_.substr(0, 0);
  }

  // A word with a colon is a tag, unless it is an IPv6 address.
  static bool is_host(Bytes word) {
    if (word.empty() || word[0] == '%') return false;
    if (std::ranges::find(word, ':') == word.end()) return true;
    const Bytes address = word.substr(0, word.find('%'));
    return std::ranges::count(address, ':') >= 2 && (!word.ends_with(':') || word.ends_with("::")) &&
           address.find_first_not_of("0123456789abcdefABCDEF:.") == Bytes::npos;
  }

  // With no header before it, only a space tells a tag from the start of a text such as http://host.
  Bytes tag(bool follows_header) {
    const Bytes start = rest_;
    const Bytes app = take_while([](uint8_t byte) { return byte > ' ' && byte != ':' && byte != '['; });
    bool has_pid = false;
    if (take("[")) {
      take_while([](char byte) { return byte != ']' && byte != ' '; });
      has_pid = take("]");
    }
    const bool has_colon = take(":");
    const bool is_apart = rest_.empty() || rest_[0] == ' ';
    const bool is_tag = follows_header ? has_colon || (has_pid && is_apart) : has_colon && is_apart;
    if (is_tag && !app.empty()) return app;
    rest_ = start;
    return rest_.substr(0, 0);
  }

  static bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

  static bool is_name(char byte) {
    const bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
    return is_letter || is_digit(byte) || byte == '.' || byte == '-' || byte == '_' || byte == '/' || byte == '@';
  }

  bool take(Bytes prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  // In the pattern, 9 stands for any digit.
  bool shape(Bytes pattern) {
    const auto fits = [](char wanted, char byte) { return wanted == '9' ? is_digit(byte) : byte == wanted; };
    if (rest_.size() < pattern.size() || !std::equal(pattern.begin(), pattern.end(), rest_.begin(), fits)) return false;
    rest_.remove_prefix(pattern.size());
    return true;
  }

  template <class Test>
  Bytes take_while(Test test) {
    size_t size = 0;
    while (size < rest_.size() && test(rest_[size])) ++size;
    const Bytes taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  Bytes rest_;
};

}  // namespace

std::optional<SyslogParts> syslog_parts(Bytes message) {
  const size_t start = syslog_priority(message).size;
  return start == 0 ? std::nullopt : SyslogReader(message.substr(start)).parts();
}

}  // namespace culvert
