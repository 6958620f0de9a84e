#include "core/protocol/hl7/hl7.h"

#include <fmt/chrono.h>

#include <atomic>

#include "core/protocol/hl7/fields.h"
#include "core/protocol/hl7/syntax.h"

namespace culvert {
namespace hl7 {
namespace {

constexpr std::array<std::string_view, 9> kExampleNames{"MSH.3", "MSH.4", "MSH.9",   "MSH.9.1",  "MSH.10",
                                                        "MSA.1", "MSA.2", "PID.3.1", "PID.3.4.2"};

// Stands in for the header of a request that has none.
constexpr Bytes kPlainHeader = R"(MSH|^~\&|||||||||P|2.5)";

void escape_in_message(Bytes message, FieldValue value, std::string& out) {
  // A template that starts with the whole message adds segments to it.
  if (out.empty() && value.bytes == message) {
    out += message;
    return;
  }
  const Marks from = marks_of(message).value_or(kUsualMarks);
  escape_value(value, from, marks_of(out).value_or(from), kField, out);
}

// Counting on from the time in nanoseconds keeps clear of earlier processes, within the 20 characters of MSH-10.
uint64_t next_control_id() {
  static std::atomic<uint64_t> next =
      static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1));
  return next.fetch_add(1, std::memory_order_relaxed);
}

bool reject(Bytes request, RequestError error, Bytes text, std::string& out) {
  // Many senders give a message up when they get AR, but send it again when the connection closes.
  if (error != RequestError::refused) return false;
  const std::optional<Marks> declared = marks_of(request);
  Bytes header = declared ? find_segment(request, "MSH", *declared) : Bytes();
  Marks marks = kUsualMarks;
  if (const std::optional<Marks> own = marks_of(header)) {
    marks = *own;
  } else {
    header = kPlainHeader;
  }
  const char bar = marks[kField];
  const auto msh = [&](size_t position) { return piece_of(header, bar, position - 1).bytes; };
  const auto type = [&](size_t position) { return piece_of(msh(9), marks[kComponent], position - 1).bytes; };
  const auto end = std::back_inserter(out);

  out += "MSH";
  for (const size_t position : {2, 5, 6, 3, 4}) (out += bar) += msh(position);
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  fmt::format_to(end, "{0}{1:%Y%m%d%H%M%S}+0000{0}{0}ACK", bar, fmt::gmtime(now));
  // Older versions have no event or structure here, so the reply has what the request had.
  if (!type(2).empty()) (out += marks[kComponent]) += type(2);
  if (!type(2).empty() && !type(3).empty()) (out += marks[kComponent]) += "ACK";
  fmt::format_to(end, "{0}{1}{0}{2}{0}{3}", bar, next_control_id(), msh(11), msh(12));
  // The names above are in the request's character set.
  if (!msh(18).empty()) out.append(18 - 12, bar) += msh(18);

  fmt::format_to(end, "\rMSA{0}AR{0}{1}", bar, msh(10));
  if (!text.empty()) escape_text(text, marks, out += bar);
  out += '\r';
  return true;
}

}  // namespace
}  // namespace hl7

Protocol mllp_protocol() {
  return {.name = "mllp",
          .description = "HL7 version 2 over MLLP.",
          .framing = DelimiterSpec{.start = "\x0b", .end = "\x1c\x0d"},
          .field_prefix = "hl7",
          .field_names = hl7::kExampleNames,
          .field = hl7::make_field,
          .escape = hl7::escape_in_message,
          .looks_like = [](Bytes start) { return start.starts_with("MSH|"); },
          .error_reply = hl7::reject};
}

}  // namespace culvert
