#include "core/protocol/redis/redis.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/protocol/redis/framing.h"
#include "core/protocol/redis/request.h"
#include "core/protocol/redis/resp.h"
#include "core/protocol/redis/session.h"

namespace culvert {
namespace redis {
namespace {

constexpr std::array<std::string_view, 3> kFieldNames{"command", "key", "is_write"};

class CommandField final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    std::optional<Arguments> arguments = Arguments::of(message);
    const std::optional<Argument> name = arguments ? arguments->next() : std::nullopt;
    if (!name) return {};
    context.scratch.resize(name->text.size());
    return FieldValue::text(name->keyword(context.scratch));
  }

  std::string canonical(Bytes written) const override {
    // A guard against CONFIG SET would never hold, and nobody would notice.
    if (written.find_first_of(" |") != Bytes::npos) {
      throw std::invalid_argument("redis.command is one word, without its subcommand or arguments");
    }
    std::string name(written);
    std::ranges::transform(name, name.begin(), upper_case);
    return name;
  }

  FieldTraits traits() const override { return {.letters = FieldTraits::Case::upper}; }
};

class KeyField final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    const std::optional<Request> request = Request::of(message);
    const std::optional<Argument> key = request ? request->first_key() : std::nullopt;
    return key ? FieldValue::text(key->value(context.scratch)) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<Request> request = Request::of(message);
    if (!request) return SetResult::no_place;
    const std::optional<Argument> key = request->first_key();
    if (!key) return SetResult::no_place;
    // To MIGRATE, an empty key says that the keys come later.
    const bool reads_as_empty = value.bytes.empty() || value.bytes[0] == '\0';
    if (reads_as_empty && request->command->first_key == kMigrate) return SetResult::cannot_carry;
    replace_argument(message, *key, value.bytes, out);
    return SetResult::done;
  }

  FieldTraits traits() const override { return {.can_be_set = true}; }
};

class IsWriteField final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<Request> request = Request::of(message);
    return FieldValue::boolean(!request || (request->command->flags & kReads) == 0);
  }

  FieldTraits traits() const override { return {.is_switch = true}; }
};

std::unique_ptr<const Field> make_field(std::string_view name) {
  if (name == "command") return std::make_unique<CommandField>();
  if (name == "key") return std::make_unique<KeyField>();
  if (name == "is_write") return std::make_unique<IsWriteField>();
  return nullptr;
}

Bytes words_for(RequestError error) {
  switch (error) {
    case RequestError::refused:
      return "the proxy refused this command";
    case RequestError::no_server:
      return "no server is available";
    case RequestError::busy:
      return "the server is busy";
    case RequestError::no_reply:
      break;
  }
  return "the server did not reply";
}

// In RESP a value stays on its line. In an inline command it stays in its argument, in quotes if need be.
void escape_in_message(Bytes message, FieldValue value, std::string& out) {
  const auto is_line_end = [](char byte) { return byte == '\r' || byte == '\n'; };
  const auto is_special = [](unsigned char byte) { return byte <= ' ' || byte == '"' || byte == '\'' || byte == '\\'; };
  if (out.empty() && value.bytes == message) {
    out += message;
  } else if (!out.empty() && Bytes("*$+-:_,#!=(%~|>").find(out.front()) != Bytes::npos) {
    std::ranges::replace_copy_if(value.bytes, std::back_inserter(out), is_line_end, ' ');
  } else {
    const bool adds_quotes = std::ranges::any_of(value.bytes, is_special) && std::ranges::count(out, '"') % 2 == 0;
    out.append(adds_quotes ? 1 : 0, '"');
    for (const unsigned char byte : value.bytes) {
      is_special(byte) ? void(fmt::format_to(std::back_inserter(out), "\\x{:02x}", byte))
                       : out.push_back(static_cast<char>(byte));
    }
    out.append(adds_quotes ? 1 : 0, '"');
  }
}

bool error_reply(Bytes /*request*/, RequestError error, Bytes text, std::string& out) {
  out += "-ERR ";
  for (const char byte : text.empty() ? words_for(error) : text) out += byte == '\r' || byte == '\n' ? ' ' : byte;
  out += "\r\n";
  return true;
}

}  // namespace
}  // namespace redis

Protocol redis_protocol() {
  return {.name = "redis",
          .description = "Redis: RESP2, RESP3 and inline commands.",
          .framing = redis::make_request_framing,
          .reply_framing = redis::make_reply_framing,
          .has_sessions = true,
          .answers_in_order = true,
          .field_prefix = "redis",
          .field_names = redis::kFieldNames,
          .field = redis::make_field,
          .escape = redis::escape_in_message,
          .is_push = redis::is_push,
          .error_reply = redis::error_reply,
          .make_session = redis::make_session,
          .is_error = redis::is_error,
          .binds_later_requests = redis::binds_later_requests,
          .shard_key = "redis.key"};
}

}  // namespace culvert
