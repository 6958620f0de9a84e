#include "core/protocol/modbus/modbus.h"

#include "core/protocol/modbus/fields.h"

// A message is a Modbus TCP frame less its length:
//
//   | id (2) | protocol (2) | unit | function | data |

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
          .error_reply = modbus_exception};
}

}  // namespace culvert
