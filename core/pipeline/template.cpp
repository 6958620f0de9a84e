#include "core/pipeline/template.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace culvert {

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
  return {spec, fields, [field = std::move(target)](Bytes message, FieldValue value, std::string& out) {
            field->escape(message, value, out);
          }};
}

// JSON, HL7 and FIX also travel in framings that say nothing of them, so there the template's own start tells.
Template Template::for_message(const TemplateSpec& spec, FieldSet& fields, const Protocol* protocol) {
  if (protocol && protocol->escape) {
    Template made(spec, fields, protocol->escape);
    made.message_type_ = protocol->message_type;
    return made;
  }
  const auto begins = [&spec](const Protocol& known) {
    return known.looks_like && !spec.empty() && known.looks_like(spec.front().text);
  };
  const auto written_in = std::ranges::find_if(protocols(), begins);
  return {spec, fields, written_in == protocols().end() ? Escape() : written_in->escape};
}

bool Template::render(const Message& message, size_t max_length, std::string& out) const {
  for (const Part& part : parts_) {
    out += part.text;
    if (FieldValue value = part.field ? message.get(*part.field) : FieldValue()) {
      if (part.is_whole_message) value.type = message_type_;
      escape_ ? escape_(message.bytes(), value, out) : void(out += value.bytes);
    }
    if (out.size() > max_length) return false;
  }
  return true;
}

}  // namespace culvert
