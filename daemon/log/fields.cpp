#include "daemon/log/fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/text.h"

namespace culvert {
namespace {

bool is_plain_character(char c) { return c > ' ' && c < '\x7f' && c != '"' && c != '\\'; }

class FieldList {
 public:
  FieldList(fmt::memory_buffer& line, LogSpec::Format format) : line_(line), json_(format == LogSpec::Format::json) {}

  void message(std::string_view text) {
    if (json_) {
      put(R"("message":)");
      put_quoted(text);
    } else if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == '\x7f'; })) {
      put(printable(text));
    } else {
      put(text);
    }
  }

  void add(std::string_view key, std::string_view text) {
    put_key(key);
    if (json_ || !std::ranges::all_of(text, is_plain_character)) return put_quoted(text);
    put(text.empty() ? "-" : text);
  }

  void add(std::string_view key, uint64_t number) {
    put_key(key);
    put_number(number, 0);
  }

  // In seconds, to the microsecond.
  void add(std::string_view key, Duration duration) {
    const auto microseconds = static_cast<uint64_t>(std::max(duration, Duration{}) / 1us);
    add(key, microseconds / 1'000'000);
    put(".");
    put_number(1'000'000 + microseconds % 1'000'000, 1);
  }

 private:
  void put(std::string_view text) { line_.append(text); }

  void put_number(uint64_t number, size_t skipped_digits) {
    const fmt::format_int digits(number);
    put({digits.data() + skipped_digits, digits.size() - skipped_digits});
  }

  void put_key(std::string_view key) {
    put(json_ ? ",\"" : " ");
    put(key);
    put(json_ ? "\":" : "=");
  }

  void put_quoted(std::string_view text) {
    if (!std::ranges::all_of(text, [](char c) { return c == ' ' || is_plain_character(c); })) {
      return put(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    }
    put("\"");
    put(text);
    put("\"");
  }

  fmt::memory_buffer& line_;
  bool json_;
};

}  // namespace

void append_message(fmt::memory_buffer& line, LogSpec::Format format, std::string_view message) {
  FieldList(line, format).message(message);
}

void append_access(fmt::memory_buffer& line, LogSpec::Format format, const ConnectionInfo& connection) {
  FieldList fields(line, format);
  fields.message("access");
  fields.add("id", connection.id);
  fields.add("client", connection.client.to_string());
  fields.add("listener", connection.listener);
  fields.add("server", connection.server);
  fields.add("duration", connection.duration);
  fields.add("request_bytes", connection.requests.bytes);
  fields.add("request_messages", connection.requests.messages);
  fields.add("reply_bytes", connection.replies.bytes);
  fields.add("reply_messages", connection.replies.messages);
  if (const auto& ending = connection.ending) {
    fields.add("closed_by", name_of(ending->closed_by));
    fields.add("reason", name_of(ending->reason));
    if (!ending->detail.empty()) fields.add("detail", ending->detail);
  }
  fields.add("sni", connection.sni);
  fields.add("route", connection.route);
}

}  // namespace culvert
