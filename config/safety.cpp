#include "config/safety.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/protocol/protocol.h"

namespace culvert::config {
namespace {

// Whether a frame ends in the same place whatever its message holds. Only the author of a script can tell.
bool carries_any_bytes(const FramingSpec::Format& format) {
  return std::holds_alternative<LengthFieldSpec>(format) || std::holds_alternative<VarintSpec>(format) ||
         std::holds_alternative<FixedLengthSpec>(format) || std::holds_alternative<RawSpec>(format) ||
         std::holds_alternative<ScriptFunctionSpec>(format);
}

void refuse_unsafe_id(const IdField& id, const FramingSpec& framing, Direction direction) {
  const FramingSpec::Format format = generic_form(framing, direction).format;
  if (!carries_any_bytes(format)) {
    throw std::invalid_argument(fmt::format(
        "a binary id cannot go in a delimited framing: sooner or later it holds a delimiter, which breaks the {} in "
        "two; use match: order, or a framing with a length",
        name_of(direction)));
  }
  // A peer may pad even a small length to the full width.
  const auto* varint = std::get_if<VarintSpec>(&format);
  if (varint != nullptr && id.overlaps(varint->offset, varint->most_bytes)) {
    throw std::invalid_argument(
        fmt::format("the id at offset {} overlaps the frame's length, a varint that may take {} bytes from offset {}",
                    id.offset, varint->most_bytes, varint->offset));
  }
}

}  // namespace

void refuse_unsafe_requests(const OutletSpec& outlet, const PipelineSpec& pipeline) {
  if (outlet.mode == Mode::connection) return;
  const PipelineSpec requests{.decode = pipeline.decode, .encode = outlet.encode ? outlet.encode : pipeline.encode};
  if (const Protocol* protocol = protocol_with(&Protocol::has_sessions, requests); protocol && !outlet.has_sessions) {
    throw std::invalid_argument(
        fmt::format("each {} connection has a session, which {} would split or share; use mode: connection{} and an "
                    "upstream with no queue",
                    protocol->name, protocol->make_session ? "this" : "spread, multiplex or a queue",
                    protocol->make_session ? ", or a forward with mode: multiplex and match: order," : ""));
  }
  if (const Protocol* protocol = protocol_with(&Protocol::omits_replies, requests);
      protocol != nullptr && outlet.match == Match::order && outlet.no_reply.empty()) {
    throw std::invalid_argument(
        fmt::format("some {} requests get no reply, so under match: order a client would get another's; match by id",
                    protocol->name));
  }
  if (outlet.match != Match::id) return;
  refuse_unsafe_id({outlet.multiplex.id.request_offset, outlet.multiplex.id.bytes}, *requests.output(),
                   Direction::request);
}

void refuse_unsafe_replies(const OutletSpec& outlet, const RouteSpec& route) {
  const auto is_filter = [](const StepSpec& step) {
    return std::holds_alternative<FilterSpec>(step.stage) || std::holds_alternative<DropSpec>(step.stage);
  };
  const bool takes_turns = outlet.match == Match::order && outlet.mode == Mode::multiplex && outlet.answers();
  if (takes_turns && outlet.last_reply.empty() && std::ranges::any_of(route.replies.stages, is_filter)) {
    throw std::invalid_argument(
        "drop and keep come too late under match: order: a reply that they discard has used up a request's turn, so "
        "later clients would get the wrong replies; what a server says unasked is a matter for link.unsolicited");
  }
  if (outlet.match != Match::id) return;
  refuse_unsafe_id({outlet.multiplex.id.reply_offset, outlet.multiplex.id.bytes}, *route.replies_of(outlet),
                   Direction::reply);
}

}  // namespace culvert::config
