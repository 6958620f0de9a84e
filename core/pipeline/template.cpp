#include "core/pipeline/template.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace culvert {
namespace {

// JSON, HL7 and FIX also travel in framings and fields that say nothing of them, so there the template's start tells.
const Protocol* protocol_written_in(const TemplateSpec& spec) {
  const auto begins = [&spec](const Protocol& known) {
    return known.looks_like && !spec.empty() && known.looks_like(spec.front().text);
  };
  const auto found = std::ranges::find_if(protocols(), begins);
  return found == protocols().end() ? nullptr : &*found;
}

}  // namespace

std::optional<char> escaped_byte(Bytes text) {
  uint8_t byte = 0;
  if (text.size() < 4 || !text.starts_with("\\x")) return std::nullopt;
  const char* const end = text.data() + 4;
  return std::from_chars(text.data() + 2, end, byte, 16).ptr == end ? std::optional<char>(byte) : std::nullopt;
}

TemplateSpec parse_template(Bytes text) {
  TemplateSpec parts(1);
  while (!text.empty()) {
    size_t taken = 1;
    if (text.starts_with("%%{")) {
      parts.back().text += "%{";
      taken = 3;
    } else if (text.starts_with("%{")) {
      taken = text.find('}') + 1;
      if (taken == 0) throw std::invalid_argument("a %{ is never closed; write %%{ to mean it literally");
      if (taken == 3) throw std::invalid_argument("%{} names no field");
      parts.back().field = text.substr(2, taken - 3);
      parts.emplace_back();
    } else if (const std::optional<char> byte = escaped_byte(text)) {
      parts.back().text += *byte;
      taken = 4;
    } else {
      parts.back().text += text.front();
    }
    text.remove_prefix(taken);
  }
  return parts;
}

Template::Template(const TemplateSpec& spec, FieldSet& fields, Escape escape) : escape_(std::move(escape)) {
  for (const TemplatePart& part : spec) {
    parts_.push_back({part.text, part.field.empty() ? nullptr : fields.at(part.field), part.field == kMessageField});
  }
}

Template Template::plain(const TemplateSpec& spec, FieldSet& fields) { return {spec, fields, {}}; }

Template Template::for_field(const TemplateSpec& spec, FieldSet& fields, FieldPointer target) {
  const Protocol* inner = protocol_written_in(spec);
  return {spec, fields,
          [inner, field = std::move(target), plain = std::string()](Bytes message, FieldValue value,
                                                                    std::string& out) mutable {
            if (!inner) return field->escape(message, value, out);
            const size_t start = out.size();
            inner->escape(message, value, out);
            plain.assign(out, start);
            out.resize(start);
            field->escape(message, FieldValue::text(plain), out);
          }};
}

Template Template::for_message(const TemplateSpec& spec, FieldSet& fields, const Protocol* protocol) {
  const bool is_own = protocol && protocol->escape;
  if (!is_own) protocol = protocol_written_in(spec);
  Template made(spec, fields, protocol ? protocol->escape : Escape());
  if (is_own) made.message_type_ = protocol->message_type;
  return made;
}

bool Template::render(const Message& message, size_t max_length, std::string& out) const {
  for (const Part& part : parts_) {
    out += part.text;
    if (part.field) {
      FieldValue value = message.get(*part.field);
      if (part.is_whole_message) value.type = message_type_;
      escape_ ? escape_(message.bytes(), value, out) : void(out += value.bytes);
    }
    if (out.size() > max_length) return false;
  }
  return true;
}

}  // namespace culvert
