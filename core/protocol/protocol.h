#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "core/base/direction.h"
#include "core/framing/framing.h"
#include "core/protocol/field.h"
#include "core/protocol/session.h"
#include "core/spec/pipeline_spec.h"

namespace culvert {

// How a protocol's frames are cut: by a generic format, or by a framer of its own.
using MakeFraming = std::unique_ptr<const Framing> (*)(size_t max_length);
using FramingRule = std::variant<FramingSpec::Format, MakeFraming>;

// Where a protocol keeps the number that pairs a reply with its request, from the first byte of the frame.
struct IdField {
  size_t offset = 0;
  size_t bytes = 0;

  bool overlaps(size_t start, size_t size) const { return offset < start + size && start < offset + bytes; }
};

// What a server does with a request.
enum class Expectation : uint8_t {
  reply,       // it answers, and may change something
  idempotent,  // it answers, and getting the request twice does no harm
  no_reply,
};

// Why culvert answers a request in place of a server.
enum class RequestError : uint8_t { refused, no_server, no_reply, busy };

// How a protocol is multiplexed if a request that fails gets its `error_reply`, and the client stays.
struct GatewayTraits {
  std::optional<Duration> reply_timeout{};  // the defaults, where they are not the usual ones
  std::optional<Duration> queue_timeout{};
  Duration stale_after = kOff;  // a request that is still unsent so long after its client's FIN is dropped
  // Whether a reply that has a request's id, or its turn, can be for it. Null if any can.
  bool (*fits)(Bytes request, Bytes reply) = nullptr;
  // Such a request may get no reply, and the next one waits for `turnaround`.
  bool (*is_broadcast)(Bytes request) = nullptr;
  Duration turnaround{};
  // If set, the server is a serial line. A timeout leaves its link open, which must then be silent for so long.
  Duration silence{};
  bool miscounts = false;       // servers get lengths wrong, so a part of a reply is not waited for if none is due
  bool caps_requests = false;   // servers close a connection after so many, which is worth learning
  size_t shortest_request = 0;  // a frame that could get no error reply must not reach a shared server
  Duration part_life = kOff;    // the start of a request is discarded if its end has not come by then
};

// All that culvert knows of one protocol. None of it does I/O. Its functions take a message without its framing, which
// may be any bytes at all.
struct Protocol {
  std::string_view name;
  std::string_view description;  // one sentence, for editors
  FramingRule framing;
  std::optional<FramingRule> reply_framing{};  // if replies are cut differently
  std::optional<IdField> id{};
  bool one_at_a_time = false;  // multiplexed with one connection and one request in flight unless told otherwise
  bool has_gateways = false;   // a server may stand for many devices, so its silence does not show that it is down
  bool is_one_way = false;     // servers never answer, so `match` is none wherever that allows more
  bool has_sessions = false;   // a message means something only on its own connection, which cannot be shared or split
  bool omits_replies = false;  // some requests get none, so replies cannot be matched by their order
  bool has_idempotent_requests = false;  // `expects` finds some
  bool answers_in_order = false;         // its replies have no id, so `match` is order wherever that is allowed

  std::string_view field_prefix{};                  // what its fields' names have before the dot
  std::span<const std::string_view> field_names{};  // after the dot; examples, if there is no end to them
  // Makes the field of this name, which lacks the prefix, or returns null.
  std::unique_ptr<const Field> (*field)(std::string_view name) = nullptr;
  // A field that replies repeat. If a step sets it, the reply with the request's `id` field gets the client's back.
  std::string_view repeated_field{};

  // Appends a value that a template puts into a whole message, of which `out` is the start, so that it cannot be taken
  // for the protocol's syntax. `message` is the one in hand. Null if the protocol has no way to.
  void (*escape)(Bytes message, FieldValue value, std::string& out) = nullptr;
  FieldValue::Type message_type = FieldValue::Type::text;  // what `escape` should take one of its own messages for
  bool (*looks_like)(Bytes start) = nullptr;               // whether a template that starts so is written in it

  Expectation (*expects)(Bytes request) = [](Bytes) { return Expectation::reply; };
  // Whether a server sent this unasked, so that it takes no request's turn. Null if that cannot be told.
  bool (*is_push)(Bytes frame) = nullptr;
  // Appends the protocol's own error reply to `out`, with `text` in it if that is not empty and there is a place for
  // it. Returns false if it has none for this request. Null if it never has.
  bool (*error_reply)(Bytes request, RequestError error, Bytes text, std::string& out) = nullptr;
  std::optional<GatewayTraits> gateway{};  // needs `error_reply`

  // These let clients share connections in spite of `has_sessions`. The first throws std::invalid_argument if `saved`
  // is neither empty nor what Session::save() gave.
  std::unique_ptr<Session> (*make_session)(Bytes saved) = nullptr;
  bool (*is_error)(Bytes reply) = nullptr;
  bool (*binds_later_requests)(Bytes request) = nullptr;  // as a login or the start of a transaction does
  std::string_view shard_key{};  // the field that, as an upstream's `key`, makes its servers shards
};

// The table of every protocol.
std::span<const Protocol> protocols();

// These return null if there is none.
const Protocol* find_protocol(std::string_view name);
const Protocol* protocol_of(const FramingSpec& framing);
const Protocol* protocol_with(bool Protocol::*trait, const PipelineSpec& pipeline);  // that it decodes or encodes
std::unique_ptr<const Field> find_field(std::string_view name);                      // such as modbus.unit

// The same framing as a generic format, if it is one or names a protocol that uses one. Otherwise it is unchanged.
FramingSpec generic_form(const FramingSpec& framing, Direction direction);

// A `raw` framing cuts its input into pieces of at most max_length, wherever they fall.
std::unique_ptr<const Framing> make_framing(const FramingSpec& framing, Direction direction);

// Throws std::invalid_argument, with words for the user, for options that cannot work together.
void validate(const FramingSpec& framing);

}  // namespace culvert
