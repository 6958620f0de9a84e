#include "core/protocol/modbus/modbus.h"

#include "core/protocol/modbus/fields.h"
#include "core/protocol/modbus/rtu.h"

// A message is a Modbus TCP frame less its length:
//
//   | id (2) | protocol (2) | unit | function | data |
//
// RTU has the same messages, with zeros for the id and the protocol.

namespace culvert {
namespace {

// Functions 1 to 4 read coils, inputs and registers.
Expectation modbus_expects(Bytes request) {
  const bool only_reads =
      request.size() > kModbusFunctionAt && request[kModbusFunctionAt] >= 1 && request[kModbusFunctionAt] <= 4;
  return only_reads ? Expectation::idempotent : Expectation::reply;
}

char exception_code(RequestError error) {
  switch (error) {
    case RequestError::refused:
      return 0x01;  // illegal function
    case RequestError::busy:
      return 0x06;  // server device busy
    case RequestError::no_server:
      return 0x0a;  // gateway path unavailable
    case RequestError::no_reply:
      break;
  }
  return 0x0b;  // gateway target device failed to respond
}

bool modbus_exception(Bytes request, RequestError error, Bytes /*text*/, std::string& out) {
  if (request.size() <= kModbusFunctionAt) return false;
  out += request.substr(0, kModbusFunctionAt);
  out += static_cast<char>(request[kModbusFunctionAt] | 0x80);
  out += exception_code(error);
  return true;
}

// A read of unit 0 is for the device itself, as many clients use it.
bool modbus_is_broadcast(Bytes request) {
  return request.size() > kModbusFunctionAt && request[kModbusUnitAt] == 0 && modbus_may_write(request);
}

// A late reply must not pass for the next request's. An exception has its request's function, but for the top bit.
bool modbus_rtu_fits(Bytes request, Bytes reply) {
  if (std::min(request.size(), reply.size()) <= kModbusFunctionAt || request[kModbusUnitAt] != reply[kModbusUnitAt])
    return false;
  const char function = request[kModbusFunctionAt];
  if (reply[kModbusFunctionAt] != function) return reply[kModbusFunctionAt] == static_cast<char>(function | 0x80);
  const Bytes asked = request.substr(kModbusFunctionAt + 1);  // an address and a count, for most functions
  const Bytes given = reply.substr(kModbusFunctionAt + 1);
  if (asked.size() < 4) return true;
  const size_t count = static_cast<uint8_t>(asked[2]) << 8 | static_cast<uint8_t>(asked[3]);
  if (function == 1 || function == 2) return given.size() == 1 + (count + 7) / 8;
  if (function == 3 || function == 4 || function == 23) return given.size() == 1 + 2 * count;
  if (function == 5 || function == 6 || function == 22) return given.starts_with(asked.substr(0, 2));
  return (function != 15 && function != 16) || given.starts_with(asked.substr(0, 4));
}

}  // namespace

Protocol modbus_protocol() {
  return {.name = "modbus",
          .description = "Modbus TCP.",
          .framing = LengthFieldSpec{.offset = 4, .length_bytes = 2},
          .id = IdField{.offset = 0, .bytes = 2},
          .one_at_a_time = true,
          .has_gateways = true,
          .has_idempotent_requests = true,
          .field_prefix = "modbus",
          .field_names = kModbusFieldNames,
          .field = modbus_field,
          .repeated_field = "unit",
          .expects = modbus_expects,
          .error_reply = modbus_exception,
          .gateway = GatewayTraits{.reply_timeout = 3s,
                                   .queue_timeout = 10s,
                                   .stale_after = 1s,
                                   .is_broadcast = modbus_is_broadcast,
                                   .turnaround = 200ms,
                                   .miscounts = true,
                                   .shortest_request = 8}};
}

Protocol modbus_rtu_protocol() {
  Protocol rtu = modbus_protocol();
  rtu.name = "modbus_rtu";
  rtu.description = "Modbus RTU over TCP, with its CRC.";
  rtu.framing = modbus_rtu_requests;
  rtu.reply_framing = modbus_rtu_replies;
  rtu.id.reset();
  rtu.answers_in_order = true;
  rtu.gateway->fits = modbus_rtu_fits;
  rtu.gateway->silence = 1s;
  rtu.gateway->shortest_request = 0;  // its framing sees to that
  rtu.gateway->part_life = 3s;        // the longest frame takes 2.3 s at 1200 baud
  return rtu;
}

}  // namespace culvert
