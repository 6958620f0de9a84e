#include "core/pipeline/variables.h"

#include <boost/endian/buffers.hpp>

#include "core/framing/wire_reader.h"

namespace culvert {
namespace {

using VariableSize = boost::endian::big_uint32_buf_t;

struct VariableEntry {
  Bytes whole;
  FieldValue value;
};

VariableEntry find_variable(Bytes variables, Bytes name) {
  for (WireReader reader(variables); !reader.empty();) {
    const Bytes found = reader.counted(sizeof(VariableSize));
    const auto type = static_cast<FieldValue::Type>(reader.number(1));
    const Bytes value = reader.counted(sizeof(VariableSize));
    if (found == name && !reader.overran()) return {{found.begin() - sizeof(VariableSize), value.end()}, {value, type}};
  }
  return {};
}

void append_counted(std::string& out, Bytes bytes) {
  const VariableSize size(static_cast<uint32_t>(bytes.size()));
  out.append(reinterpret_cast<const char*>(size.data()), sizeof size).append(bytes);
}

}  // namespace

FieldValue get_variable(Bytes variables, Bytes name) { return find_variable(variables, name).value; }

void set_variable(std::string& variables, Bytes name, FieldValue value) {
  if (const Bytes old = find_variable(variables, name).whole; !old.empty()) {
    variables.erase(old.data() - variables.data(), old.size());
  }
  if (!value) return;
  append_counted(variables, name);
  variables += static_cast<char>(value.type);
  append_counted(variables, value.bytes);
}

}  // namespace culvert
