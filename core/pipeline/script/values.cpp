#include "core/pipeline/script/values.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <stdexcept>

#include "core/script/lua.h"

namespace culvert::script {
namespace {

// A whole number that is too large for Lua stays text, since a float would lose digits of what may be an id.
void push_number(lua_State* lua, Bytes text) {
  lua_Integer whole = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), whole);
  if (end == text.end()) return error == std::errc() ? lua_pushinteger(lua, whole) : push(lua, text);
  const std::optional<long double> real = parse_number(text);
  real ? lua_pushnumber(lua, static_cast<lua_Number>(*real)) : push(lua, text);
}

}  // namespace

void push_field_value(lua_State* lua, FieldValue value) {
  if (value.type == FieldValue::Type::number) return push_number(lua, value.bytes);
  const bool is_json = value.type == FieldValue::Type::json;
  if (!value || (is_json && value.bytes == "null")) return lua_pushnil(lua);
  if (is_json && (value.bytes == "true" || value.bytes == "false")) return lua_pushboolean(lua, value.bytes == "true");
  push(lua, value.bytes);
}

FieldValue to_field_value(lua_State* lua, int index, std::string& scratch) {
  switch (lua_type(lua, index)) {
    case LUA_TNIL:
      return {};
    case LUA_TBOOLEAN:
      return FieldValue::boolean(lua_toboolean(lua, index) != 0);
    case LUA_TSTRING:
      return FieldValue::text(to_bytes(lua, index));
    case LUA_TNUMBER:
      if (lua_isinteger(lua, index) != 0) {
        const fmt::format_int digits(lua_tointeger(lua, index));
        return FieldValue::number(scratch.assign(digits.data(), digits.size()));
      }
      if (!std::isfinite(lua_tonumber(lua, index))) throw std::invalid_argument("a field cannot be infinite or NaN");
      return FieldValue::number(scratch = fmt::to_string(lua_tonumber(lua, index)));
    default:
      throw std::invalid_argument(
          fmt::format("a field is a string, a number or a boolean, not a {}", luaL_typename(lua, index)));
  }
}

}  // namespace culvert::script
