#include <fmt/core.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "core/framing/search.h"
#include "core/script/libraries.h"
#include "core/script/lua.h"
#include "core/script/pattern.h"

// The string functions that take a pattern, as section 6.4 of Lua's manual describes them.
namespace culvert::script {
namespace {

using PatternPointer = std::shared_ptr<const Pattern>;

class PatternCache {
 public:
  // The reference lasts until the next call.
  const PatternPointer& get(Bytes text, bool may_anchor) {
    auto& patterns = patterns_[may_anchor ? 1 : 0];
    if (const auto found = patterns.find(text); found != patterns.end()) return found->second;
    auto pattern = std::make_shared<const Pattern>(text, may_anchor);
    if (bytes_ > Pattern::kLongest) *this = {};
    bytes_ += text.size() + 1;
    return patterns.emplace(text, std::move(pattern)).first->second;
  }

 private:
  struct Hash : std::hash<Bytes> {
    using is_transparent = void;
  };

  std::array<boost::unordered_flat_map<std::string, PatternPointer, Hash, std::equal_to<>>, 2> patterns_;
  size_t bytes_ = 0;
};

thread_local PatternCache pattern_cache;

// A pattern and its last match in one subject.
class Scan {
 public:
  Scan(lua_State* lua, Bytes subject, const Pattern& pattern) : lua_(lua), subject_(subject), pattern_(pattern) {}

  bool find(size_t from, bool allows_empty_at_start = true) {
    const bool is_found = pattern_.find({subject_, from, allows_empty_at_start, Budget::overrun()}, match_);
    Budget::check(lua_);
    return is_found;
  }

  size_t start() const { return match_.whole.start - subject_.data(); }
  size_t end() const { return match_.whole.end - subject_.data(); }
  Bytes whole() const { return match_.whole.bytes(); }

  // With no captures, the whole match stands for the first.
  size_t values() const { return std::max<size_t>(pattern_.captures(), 1); }

  void push_value(size_t index) const {
    const Pattern::Capture& capture = pattern_.captures() > 0 ? match_.captures[index] : match_.whole;
    capture.end ? push(lua_, capture.bytes()) : lua_pushinteger(lua_, capture.start - subject_.data() + 1);
  }

  int push_values(size_t count) const {
    if (count > LUA_MINSTACK / 2) luaL_checkstack(lua_, static_cast<int>(count), "too many captures");
    for (size_t index = 0; index < count; ++index) push_value(index);
    return static_cast<int>(count);
  }

 private:
  lua_State* lua_;
  Bytes subject_;
  const Pattern& pattern_;
  Pattern::Match match_;
};

// The third argument counts from 1, or back from the end. The result may be past the end.
size_t start_of_search(lua_State* lua, Bytes subject) {
  const lua_Integer position = luaL_optinteger(lua, 3, 1);
  if (position >= 0) return std::max<lua_Integer>(position, 1) - 1;
  return std::max<lua_Integer>(std::ssize(subject) + position, 0);
}

int push_nothing_found(lua_State* lua) {
  luaL_pushfail(lua);
  return 1;
}

int push_range(lua_State* lua, size_t start, size_t end) {
  lua_pushinteger(lua, static_cast<lua_Integer>(start) + 1);
  lua_pushinteger(lua, static_cast<lua_Integer>(end));
  return 2;
}

bool is_plain(Bytes text) { return text.find_first_of("^$*+?.([%-") == Bytes::npos; }

int find_plain(lua_State* lua, Bytes subject, Bytes text, size_t from) {
  if (text.empty()) return push_range(lua, from, from);
  const size_t step = std::max(kMiB, text.size());  // between two looks at the budget
  for (; from + text.size() <= subject.size(); from += step) {
    Budget::check(lua);
    const size_t start = find_bytes(subject.substr(0, from + step + text.size()), text, from);
    if (start != Bytes::npos) return push_range(lua, start, start + text.size());
  }
  return push_nothing_found(lua);
}

int string_find(lua_State* lua) {
  const Bytes subject = check_bytes(lua, 1);
  const Bytes text = check_bytes(lua, 2);
  const size_t from = start_of_search(lua, subject);
  if (from > subject.size()) return push_nothing_found(lua);
  if (lua_toboolean(lua, 4) != 0 || is_plain(text)) return find_plain(lua, subject, text, from);
  const Pattern& pattern = *pattern_cache.get(text, true);
  Scan scan(lua, subject, pattern);
  if (!scan.find(from)) return push_nothing_found(lua);
  const int range = push_range(lua, scan.start(), scan.end());
  return range + scan.push_values(pattern.captures());
}

int string_match(lua_State* lua) {
  const Bytes subject = check_bytes(lua, 1);
  Scan scan(lua, subject, *pattern_cache.get(check_bytes(lua, 2), true));
  const size_t from = start_of_search(lua, subject);
  return from <= subject.size() && scan.find(from) ? scan.push_values(scan.values()) : push_nothing_found(lua);
}

struct GmatchProgress {
  size_t from = 0;
  bool has_matched = false;
};

// Its upvalues are the subject, the pattern and the progress.
int gmatch_next(lua_State* lua) {
  const Bytes subject = to_bytes(lua, lua_upvalueindex(1));
  Scan scan(lua, subject, *pattern_cache.get(to_bytes(lua, lua_upvalueindex(2)), false));
  auto& progress = *static_cast<GmatchProgress*>(lua_touserdata(lua, lua_upvalueindex(3)));
  if (progress.from > subject.size() || !scan.find(progress.from, !progress.has_matched)) return 0;
  progress = {scan.end(), true};
  return scan.push_values(scan.values());
}

int string_gmatch(lua_State* lua) {
  const size_t from = start_of_search(lua, check_bytes(lua, 1));
  check_bytes(lua, 2);
  lua_settop(lua, 2);
  new (lua_newuserdatauv(lua, sizeof(GmatchProgress), 0)) GmatchProgress{from};
  lua_pushcclosure(lua, catching<gmatch_next>, 3);
  return 1;
}

constexpr int kReplacement = 3;  // the argument of gsub

void add_bytes(luaL_Buffer& out, Bytes bytes) { luaL_addlstring(&out, bytes.data(), bytes.size()); }

void add_expanded(lua_State* lua, const Scan& scan, luaL_Buffer& out) {
  Bytes rest = to_bytes(lua, kReplacement);
  for (size_t at = 0; (at = rest.find('%')) != Bytes::npos; rest.remove_prefix(at + 2)) {
    add_bytes(out, rest.substr(0, at));
    const char code = at + 1 < rest.size() ? rest[at + 1] : '\0';
    if (code == '%' || code == '0') {
      add_bytes(out, code == '%' ? "%" : scan.whole());
    } else if (code < '1' || code > '9') {
      raise(lua, "invalid use of '%' in replacement string");
    } else if (const size_t index = code - '1'; index < scan.values()) {
      scan.push_value(index);
      luaL_addvalue(&out);
    } else {
      raise(lua, fmt::format("invalid capture index %{} in replacement string", code));
    }
    Budget::check(lua);
  }
  add_bytes(out, rest);
}

void add_replacement(lua_State* lua, const Scan& scan, luaL_Buffer& out) {
  if (lua_isstring(lua, kReplacement) != 0) return add_expanded(lua, scan, out);
  if (lua_istable(lua, kReplacement)) {
    scan.push_value(0);
    lua_gettable(lua, kReplacement);
  } else {
    lua_pushvalue(lua, kReplacement);
    lua_call(lua, scan.push_values(scan.values()), 1);
  }
  if (lua_isstring(lua, -1) != 0) return luaL_addvalue(&out);
  if (lua_toboolean(lua, -1) != 0) raise(lua, fmt::format("invalid replacement value (a {})", luaL_typename(lua, -1)));
  lua_pop(lua, 1);
  add_bytes(out, scan.whole());
}

int string_gsub(lua_State* lua) {
  const Bytes subject = check_bytes(lua, 1);
  // A copy, since a replacement function may use other patterns.
  const PatternPointer pattern = pattern_cache.get(check_bytes(lua, 2), true);
  const bool is_replacement =
      lua_isstring(lua, kReplacement) != 0 || lua_istable(lua, kReplacement) || lua_isfunction(lua, kReplacement);
  luaL_argexpected(lua, is_replacement, kReplacement, "string/function/table");
  const lua_Integer most =
      std::min(luaL_optinteger(lua, 4, LUA_MAXINTEGER), pattern->is_anchored() ? 1 : LUA_MAXINTEGER);

  Scan scan(lua, subject, *pattern);
  luaL_Buffer out;
  luaL_buffinit(lua, &out);
  lua_Integer count = 0;
  size_t done = 0;
  for (; count < most && scan.find(done, count == 0); ++count, done = scan.end()) {
    add_bytes(out, subject.substr(done, scan.start() - done));
    add_replacement(lua, scan, out);
  }
  if (count == 0) {
    lua_pushvalue(lua, 1);
  } else {
    add_bytes(out, subject.substr(done));
    luaL_pushresult(&out);
  }
  lua_pushinteger(lua, count);
  return 2;
}

}  // namespace

void open_patterns(lua_State* lua) {
  constexpr std::array<luaL_Reg, 5> kFunctions{{{"find", catching<string_find>},
                                                {"match", catching<string_match>},
                                                {"gmatch", catching<string_gmatch>},
                                                {"gsub", catching<string_gsub>}}};
  luaL_setfuncs(lua, kFunctions.data(), 0);
}

}  // namespace culvert::script
