#include "core/protocol/modbus/fields.h"

#include "core/framing/wire_reader.h"

// The layouts are those of the Modbus Application Protocol Specification V1.1b3, section 6.

namespace culvert {
namespace {

constexpr size_t kModbusDataAt = kModbusFunctionAt + 1;
constexpr size_t kModbusAddresses = 0x10000;

// What a well-formed request of a known function does. An offset of 0 says that there is no such field.
struct ModbusRequest {
  bool only_reads = false;
  size_t address_at = 0;
  size_t count_at = 0;
  size_t count = 0;          // of coils or registers; 0 also if it has none
  size_t largest_count = 0;  // if the count can change while the data stay
};

// The others restart the device, silence it, or clear its counters.
bool modbus_diagnostic_only_reads(size_t sub_function) {
  return sub_function == 0 || sub_function == 2 || (sub_function >= 11 && sub_function <= 18);
}

std::optional<ModbusRequest> modbus_request(Bytes message) {
  WireReader reader(message);
  reader.take(2);
  if (reader.number(2) != 0) return std::nullopt;
  reader.take(1);
  ModbusRequest request;
  const auto read_range = [&](size_t at) {
    reader.take(2);
    request = {.address_at = at, .count_at = at + 2, .count = reader.number(2)};
  };
  bool is_right = true;
  switch (const size_t function = reader.number(1)) {
    case 1:  // read coils, inputs, holding registers and input registers
    case 2:
    case 3:
    case 4:
      read_range(kModbusDataAt);
      request.only_reads = true;
      request.largest_count = function <= 2 ? 2000 : 125;
      break;
    case 5:  // write one coil or register, or some bits of one
    case 6:
    case 22:
      reader.take(function == 22 ? 6 : 4);
      request = {.address_at = kModbusDataAt, .count = 1};
      break;
    case 15:  // write several; a reply has no values
    case 16:
      read_range(kModbusDataAt);
      is_right =
          reader.empty() || reader.counted(1).size() == (function == 15 ? (request.count + 7) / 8 : 2 * request.count);
      break;
    case 23:  // read some and write others, which are what a guard must see
      reader.take(4);
      read_range(kModbusDataAt + 4);
      is_right = reader.counted(1).size() == 2 * request.count;
      break;
    case 24:  // read a queue
      reader.take(2);
      request = {.only_reads = true, .address_at = kModbusDataAt};
      break;
    case 7:  // read the status, the event counter, the event log or the server's id
    case 11:
    case 12:
    case 17:
      request.only_reads = true;
      break;
    case 8:
      request.only_reads = modbus_diagnostic_only_reads(reader.number(2));
      reader.take(2);
      break;
    case 20: {  // read records of files
      const size_t size = reader.counted(1).size();
      request.only_reads = is_right = size > 0 && size % 7 == 0;
      break;
    }
    case 43:  // of what it carries, only Read Device Identification is known
      request.only_reads = is_right = reader.number(1) == 14;
      reader.take(2);
      break;
    default:
      return std::nullopt;
  }
  return is_right && reader.ended_exactly() ? std::optional(request) : std::nullopt;
}

class ModbusFunction final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override { return code_.get(message, context); }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const SetResult result = code_.set(message, value, out);
    if (result != SetResult::done || modbus_request(out) || !modbus_request(message)) return result;
    out.clear();
    return SetResult::cannot_carry;
  }

  FieldTraits traits() const override { return code_.traits(); }

 private:
  NumberField code_{kModbusFunctionAt, 1};
};

class ModbusAddress final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    const std::optional<ModbusRequest> request = modbus_request(message);
    if (!request || request->address_at == 0) return {};
    return NumberField(request->address_at, 2).get(message, context);
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<ModbusRequest> request = modbus_request(message);
    if (!request || request->address_at == 0) return SetResult::no_place;
    if (!whole_number(value, kModbusAddresses - request->count)) return SetResult::cannot_carry;
    return NumberField(request->address_at, 2).set(message, value, out);
  }

  FieldTraits traits() const override { return {.can_be_set = true, .is_number = true}; }
};

class ModbusCount final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& context) const override {
    const std::optional<ModbusRequest> request = modbus_request(message);
    return request && has_count(*request) ? FieldValue::number(request->count, context.scratch) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<ModbusRequest> request = modbus_request(message);
    if (!request || !has_count(*request)) return SetResult::no_place;
    const std::optional<uint64_t> count = whole_number(value, kModbusAddresses - 1);
    if (count == request->count) {
      out += message;
      return SetResult::done;
    }
    const size_t address = WireReader(message.substr(request->address_at)).number(2);
    if (!count || *count == 0 || *count > request->largest_count || address + *count > kModbusAddresses) {
      return SetResult::cannot_carry;
    }
    return NumberField(request->count_at, 2).set(message, value, out);
  }

  FieldTraits traits() const override { return {.can_be_set = true, .is_number = true}; }

 private:
  static bool has_count(const ModbusRequest& request) { return request.count_at != 0 || request.count != 0; }
};

class ModbusIsWrite final : public Field {
 public:
  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    return FieldValue::boolean(modbus_may_write(message));
  }

  FieldTraits traits() const override { return {.is_switch = true}; }
};

}  // namespace

bool modbus_may_write(Bytes message) {
  const std::optional<ModbusRequest> request = modbus_request(message);
  return !request || !request->only_reads;
}

std::unique_ptr<const Field> modbus_field(std::string_view name) {
  if (name == "id") return std::make_unique<NumberField>(0, 2);
  if (name == "unit") return std::make_unique<NumberField>(kModbusUnitAt, 1);
  if (name == "function") return std::make_unique<ModbusFunction>();
  if (name == "address") return std::make_unique<ModbusAddress>();
  if (name == "count") return std::make_unique<ModbusCount>();
  if (name == "is_write") return std::make_unique<ModbusIsWrite>();
  return nullptr;
}

}  // namespace culvert
