#pragma once

#include <functional>

#include "core/pipeline/field_set.h"
#include "core/pipeline/message.h"
#include "core/protocol/protocol.h"

namespace culvert {

// Reads %{field}, %%{ and \xNN. Throws std::invalid_argument, with words for the user.
TemplateSpec parse_template(Bytes text);

// The byte that `text` starts with, if that is \xNN.
std::optional<char> escaped_byte(Bytes text);

// Text with the values of fields in it, each escaped for where the text goes. Each thread needs a copy of its own.
class Template {
 public:
  // These throw std::invalid_argument for an unknown field.
  static Template plain(const TemplateSpec& spec, FieldSet& fields);
  static Template for_field(const TemplateSpec& spec, FieldSet& fields, FieldPointer target);
  // `protocol` may be null.
  static Template for_message(const TemplateSpec& spec, FieldSet& fields, const Protocol* protocol);

  // `out` is empty. Returns false as soon as it is longer than `max_length`.
  bool render(const Message& message, size_t max_length, std::string& out) const;

 private:
  using Escape = std::function<void(Bytes message, FieldValue value, std::string& out)>;

  struct Part {
    std::string text;
    FieldPointer field;
    bool is_whole_message = false;
  };

  Template(const TemplateSpec& spec, FieldSet& fields, Escape escape);

  std::vector<Part> parts_;
  Escape escape_;                                           // without it, values stand as they are
  FieldValue::Type message_type_ = FieldValue::Type::text;  // what `escape_` takes the whole message for
};

}  // namespace culvert
