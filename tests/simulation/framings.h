#pragma once

#include <optional>
#include <string>

#include "core/base/bytes.h"
#include "tests/simulation/random.h"

namespace culvert::sim {

// A framing as the peers write and read it. It follows docs/framing.md, and shares no code with core/framing.
struct Framing {
  enum class Form : uint8_t {
    length_prefix,
    delimited,
    json,
    counted,          // syslog
    counted_or_line,  // syslog, message by message
  };

  static Framing draw(Random& random);
  static Framing draw_length_prefix(Random& random);

  std::string frame(Bytes message) const;
  std::optional<std::string> take_message(std::string& stream) const;  // throws at bytes that cannot begin a frame

  // To the syslog decoder, the first digits of a count are a line too.
  bool has_lines() const { return yaml == "syslog" || end.ends_with('\n'); }
  bool carries_any_byte() const { return form == Form::length_prefix || form == Form::counted; }

  Bytes yaml;
  Form form;
  size_t prefix = 0;
  Bytes start{};
  Bytes end{};
};

}  // namespace culvert::sim
