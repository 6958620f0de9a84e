#include "core/framing/frame_writer.h"

namespace culvert {

std::string_view describe(Refusal refusal) {
  switch (refusal) {
    case Refusal::none:
      break;
    case Refusal::over_max_length:
      return "its frame would be over max_length";
    case Refusal::no_room_for_id:
      return "its frame is too short to hold the id or the header";
    case Refusal::too_long_for_field:
      return "it is too long for the length field";
    case Refusal::too_short_for_header:
      return "it is shorter than the frame's header";
    case Refusal::reads_as_keep_alive:
      return "its length field would be 0, which is a keep-alive";
    case Refusal::reads_as_counted:
      return "it starts with digits and a space, so as a syslog line it would be read as a count";
    case Refusal::holds_delimiter:
      return "it holds the delimiter that ends a frame";
    case Refusal::wrong_length:
      return "it is not of the fixed length";
    case Refusal::not_json:
      return "it is not one JSON object or array";
    case Refusal::not_fix:
      return "it is not one FIX message: 8=FIX and a version, then TAG=VALUE fields, each ended by SOH";
    case Refusal::not_modbus_rtu:
      return "it is not one Modbus message of the length that its function has, which RTU needs to find its end";
    case Refusal::not_redis_command:
      return "it is not exactly one Redis command";
    case Refusal::not_redis_reply:
      return "it is not exactly one Redis reply, such as +OK";
    case Refusal::not_scripts_frame:
      return "the framing's script does not take it for exactly one frame, as a shared connection needs";
    case Refusal::empty:
      return "it is empty";
  }
  return {};
}

}  // namespace culvert
