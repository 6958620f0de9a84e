#include "core/protocol/protocol.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/framing/format.h"
#include "core/script/framing.h"

namespace culvert {
namespace {

FramingRule rule_of(const FramingSpec& framing, Direction direction) {
  const Protocol* protocol = protocol_of(framing);
  if (!protocol) return framing.format;
  return direction == Direction::reply ? protocol->reply_framing.value_or(protocol->framing) : protocol->framing;
}

}  // namespace

const Protocol* find_protocol(std::string_view name) {
  const auto found = std::ranges::find(protocols(), name, &Protocol::name);
  return found == protocols().end() ? nullptr : &*found;
}

const Protocol* protocol_of(const FramingSpec& framing) {
  const auto* named = std::get_if<ProtocolSpec>(&framing.format);
  return named ? find_protocol(named->name) : nullptr;
}

const Protocol* protocol_with(bool Protocol::*trait, const PipelineSpec& pipeline) {
  for (const auto* framing : {&pipeline.decode, &pipeline.encode}) {
    const Protocol* protocol = *framing ? protocol_of(**framing) : nullptr;
    if (protocol != nullptr && protocol->*trait) return protocol;
  }
  return nullptr;
}

std::unique_ptr<const Field> find_field(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos || dot == 0) return nullptr;
  const auto protocol = std::ranges::find(protocols(), name.substr(0, dot), &Protocol::field_prefix);
  return protocol == protocols().end() ? nullptr : protocol->field(name.substr(dot + 1));
}

FramingSpec generic_form(const FramingSpec& framing, Direction direction) {
  const FramingRule rule = rule_of(framing, direction);
  const auto* format = std::get_if<FramingSpec::Format>(&rule);
  return format ? FramingSpec{*format, framing.max_length} : framing;
}

std::unique_ptr<const Framing> make_framing(const FramingSpec& framing, Direction direction) {
  const FramingRule rule = rule_of(framing, direction);
  if (const auto* make = std::get_if<MakeFraming>(&rule)) return (*make)(framing.max_length);
  if (const auto* script = std::get_if<ScriptFunctionSpec>(&framing.format)) {
    return make_script_framing(*script, framing.max_length);
  }
  return make_generic_framing(std::get<FramingSpec::Format>(rule), framing.max_length);
}

void validate(const FramingSpec& framing) {
  if (framing.max_length > kLargestMaxLength) throw std::invalid_argument("max_length must be at most 1GiB");
  check_options(framing.format);
  if (const auto* field = std::get_if<LengthFieldSpec>(&framing.format);
      field && field->zero_bytes > framing.max_length) {
    throw std::invalid_argument("zero_bytes must be at most max_length");
  }
  const size_t shortest = make_framing(framing, Direction::request)->traits().shortest_frame;
  if (shortest <= framing.max_length) return;
  throw std::invalid_argument(
      fmt::format("no frame fits in max_length ({}): the shortest has {} bytes", framing.max_length, shortest));
}

}  // namespace culvert
