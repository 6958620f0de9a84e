#include "core/script/stored_value.h"

#include <fmt/core.h>

#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <stdexcept>

#include "core/framing/wire_reader.h"
#include "core/script/lua.h"

namespace culvert::script {
namespace {

enum class Tag : char {
  no = 'f',
  yes = 't',
  integer = 'i',
  real = 'd',
  string = 's',
  table = '{',
  end_of_table = '}',
  earlier_table = 'r',
};

constexpr size_t kValueBytes = 32;  // what Lua takes for a key, a value or the head of a string or table, or so
constexpr size_t kCountWidth = 4;
constexpr size_t kNumberWidth = 8;
constexpr int kStackForTable = 4;

class ValueWriter {
 public:
  // Without `out`, it only measures.
  ValueWriter(lua_State* lua, std::string* out) : lua_(lua), out_(out) {}

  size_t write_top() {
    const StackGuard stack(lua_);
    write(lua_gettop(lua_), 0);
    return size_;
  }

 private:
  void put(Tag tag, uint64_t number = 0, size_t width = 0) {
    if (!out_) return;
    *out_ += static_cast<char>(tag);
    while (width-- > 0) *out_ += static_cast<char>(number >> (8 * width));
  }

  void count(size_t bytes) {
    if ((size_ += bytes) <= kLargestState) return;
    throw std::invalid_argument(fmt::format("holds more than {} MiB", kLargestState / kMiB));
  }

  void write(int index, size_t depth) {
    count(kValueBytes);
    switch (lua_type(lua_, index)) {
      case LUA_TBOOLEAN:
        return put(lua_toboolean(lua_, index) != 0 ? Tag::yes : Tag::no);
      case LUA_TNUMBER:
        if (lua_isinteger(lua_, index) != 0) return put(Tag::integer, lua_tointeger(lua_, index), kNumberWidth);
        return put(Tag::real, std::bit_cast<uint64_t>(lua_tonumber(lua_, index)), kNumberWidth);
      case LUA_TSTRING:
        return write_string(to_bytes(lua_, index));
      case LUA_TTABLE:
        return write_table(index, depth);
      default:
        throw std::invalid_argument(fmt::format("holds a {}, but only strings, numbers, booleans and tables can last",
                                                luaL_typename(lua_, index)));
    }
  }

  void write_string(Bytes text) {
    count(text.size());
    put(Tag::string, text.size(), kCountWidth);
    if (out_) *out_ += text;
  }

  // Most states are one table, which then costs no allocation.
  void write_table(int index, size_t depth) {
    const void* const table = lua_topointer(lua_, index);
    if (depth == 0) {
      root_ = table;
    } else if (table == root_) {
      return put(Tag::earlier_table, 0, kCountWidth);
    } else if (const auto [entry, is_new] = numbers_.try_emplace(table, numbers_.size() + 1); !is_new) {
      return put(Tag::earlier_table, entry->second, kCountWidth);
    }
    if (depth == kDeepestState || lua_checkstack(lua_, kStackForTable) == 0) {
      throw std::invalid_argument(fmt::format("has tables more than {} deep", kDeepestState));
    }
    if (lua_getmetatable(lua_, index) != 0)
      throw std::invalid_argument("holds a table with a metatable, which cannot last");
    count(kValueBytes);
    put(Tag::table);
    const int key = lua_gettop(lua_) + 1;
    for (lua_pushnil(lua_); lua_next(lua_, index) != 0; lua_settop(lua_, key)) {
      write(key, depth + 1);
      write(key + 1, depth + 1);
    }
    put(Tag::end_of_table);
  }

  lua_State* lua_;
  std::string* out_;
  size_t size_ = 0;
  const void* root_ = nullptr;
  boost::unordered_flat_map<const void*, size_t> numbers_;  // of the other tables, in the order in which they start
};

class ValueReader {
 public:
  ValueReader(lua_State* lua, Bytes stored) : lua_(lua), input_(stored) {}

  void push_all() {
    lua_newtable(lua_);
    tables_ = lua_gettop(lua_);
    push_value(next_tag(), 0);
    insist(input_.ended_exactly());
    lua_remove(lua_, tables_);
  }

 private:
  static void insist(bool holds) {
    if (!holds) throw std::invalid_argument("was damaged on its way here");
  }

  Tag next_tag() { return static_cast<Tag>(input_.number(1)); }

  void push_value(Tag tag, size_t depth) {
    switch (tag) {
      case Tag::no:
      case Tag::yes:
        return lua_pushboolean(lua_, tag == Tag::yes ? 1 : 0);
      case Tag::integer:
        return lua_pushinteger(lua_, static_cast<lua_Integer>(input_.number(kNumberWidth)));
      case Tag::real:
        return lua_pushnumber(lua_, std::bit_cast<double>(input_.number(kNumberWidth)));
      case Tag::string:
        return push(lua_, input_.counted(kCountWidth));
      case Tag::earlier_table:
        return insist(lua_rawgeti(lua_, tables_, static_cast<lua_Integer>(input_.number(kCountWidth)) + 1) != LUA_TNIL);
      default:
        insist(tag == Tag::table && depth < kDeepestState && lua_checkstack(lua_, kStackForTable) != 0);
        return push_table(depth);
    }
  }

  void push_table(size_t depth) {
    lua_newtable(lua_);
    lua_pushvalue(lua_, -1);
    lua_rawseti(lua_, tables_, ++count_);
    for (Tag tag = next_tag(); tag != Tag::end_of_table; tag = next_tag()) {
      push_value(tag, depth + 1);
      insist(tag != Tag::real || !std::isnan(lua_tonumber(lua_, -1)));
      push_value(next_tag(), depth + 1);
      lua_rawset(lua_, -3);
    }
  }

  lua_State* lua_;
  WireReader input_;
  int tables_ = 0;  // where the list of those so far is on the stack
  lua_Integer count_ = 0;
};

}  // namespace

size_t measure_value(lua_State* lua) { return ValueWriter(lua, nullptr).write_top(); }

std::string store_value(lua_State* lua) {
  std::string stored;
  ValueWriter(lua, &stored).write_top();
  return stored;
}

void load_value(lua_State* lua, Bytes stored) { ValueReader(lua, stored).push_all(); }

}  // namespace culvert::script
