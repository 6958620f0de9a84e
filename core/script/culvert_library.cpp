#define ZLIB_CONST
#include <openssl/evp.h>
#include <zlib.h>

#include <array>
#include <memory>

#include "core/base/crc.h"
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/script/budget.h"
#include "core/script/libraries.h"
#include "core/script/lua.h"
#include "core/script/text.h"

namespace culvert::script {
namespace {

constexpr size_t kLongestLogLine = 4 * kKiB;
constexpr size_t kMostLinesForCall = 100;  // more could push other clients' lines out of the log's queue

constexpr int kGzipWindowBits = MAX_WBITS + 16;  // the 16 asks for gzip's header
constexpr int kDefaultMemoryLevel = 8;
constexpr size_t kZlibStep = 32 * kKiB;  // between two looks at the budget

const unsigned char* unsigned_data(Bytes bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

int push_failure(lua_State* lua, Bytes cause) {
  luaL_pushfail(lua);
  push(lua, cause);
  return 2;
}

int write_log(lua_State* lua) {
  thread_local std::pair<uint64_t, size_t> lines;  // a call, and how many it has written
  if (lines.first != Budget::call_number()) lines = {Budget::call_number(), 0};
  if (++lines.second > kMostLinesForCall + 1) return 0;
  std::string text;
  for (int argument = 1; argument <= lua_gettop(lua) && text.size() < kLongestLogLine; ++argument) {
    if (argument > 1) text += ' ';
    luaL_tolstring(lua, argument, nullptr);
    text += to_bytes(lua, -1).substr(0, kLongestLogLine - text.size());
    lua_pop(lua, 1);
  }
  if (lines.second > kMostLinesForCall) text = "the further lines of this call are left out";
  log::info("{}: {}", printable(current_line(lua)), printable_sentence(text));
  return 0;
}

int crc16_modbus(lua_State* lua) {
  const Bytes bytes = check_bytes(lua, 1);
  lua_pushinteger(lua, modbus_crc(bytes));
  return 1;
}

int crc32_of(lua_State* lua) {
  const Bytes bytes = check_bytes(lua, 1);
  lua_pushinteger(lua, static_cast<lua_Integer>(crc32_z(0, unsigned_data(bytes), bytes.size())));
  return 1;
}

int base64_encode(lua_State* lua) {
  const Bytes bytes = check_bytes(lua, 1);
  luaL_Buffer out;
  auto* const room = reinterpret_cast<unsigned char*>(luaL_buffinitsize(lua, &out, (bytes.size() + 2) / 3 * 4 + 1));
  luaL_pushresultsize(&out, EVP_EncodeBlock(room, unsigned_data(bytes), static_cast<int>(bytes.size())));
  return 1;
}

int base64_decode(lua_State* lua) {
  const Bytes text = check_bytes(lua, 1);
  luaL_Buffer out;
  auto* const room = reinterpret_cast<unsigned char*>(luaL_buffinitsize(lua, &out, text.size()));
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> decoder(EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  if (!decoder) throw std::bad_alloc();
  EVP_DecodeInit(decoder.get());
  int size = 0;
  int last_size = 0;
  // OpenSSL takes a - for the end of the text.
  if (text.find('-') != Bytes::npos ||
      EVP_DecodeUpdate(decoder.get(), room, &size, unsigned_data(text), static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(decoder.get(), room + size, &last_size) < 0) {
    return push_failure(lua, "it is not base64");
  }
  luaL_pushresultsize(&out, size + last_size);
  return 1;
}

// Pushes all that `step` makes of the first argument, and returns its last result. It is told when it has all the
// input.
template <class Step>
int run_zlib(lua_State* lua, z_stream& stream, const Step& step) {
  Bytes rest = check_bytes(lua, 1);
  luaL_Buffer out;
  luaL_buffinit(lua, &out);
  int result = Z_OK;
  while (result == Z_OK) {
    Budget::check(lua);
    const size_t offered = std::min(rest.size(), kZlibStep);
    stream.next_in = unsigned_data(rest);
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<unsigned char*>(luaL_prepbuffsize(&out, kZlibStep));
    stream.avail_out = kZlibStep;
    result = step(offered == rest.size());
    rest.remove_prefix(offered - stream.avail_in);
    luaL_addsize(&out, kZlibStep - stream.avail_out);
  }
  luaL_pushresult(&out);
  return result;
}

// The quickest level, which leaves room for messages of some megabytes within a call's time.
int gzip(lua_State* lua) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, kDefaultMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, deflateEnd);
  run_zlib(lua, stream, [&stream](bool is_all) { return deflate(&stream, is_all ? Z_FINISH : Z_NO_FLUSH); });
  return 1;
}

int gunzip(lua_State* lua) {
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  const int result = run_zlib(lua, stream, [&stream](bool is_all) {
    const int status = inflate(&stream, Z_NO_FLUSH);
    // One member may follow another.
    return status == Z_STREAM_END && (!is_all || stream.avail_in > 0) ? inflateReset(&stream) : status;
  });
  return result == Z_STREAM_END ? 1 : push_failure(lua, stream.msg ? stream.msg : "it is cut short");
}

}  // namespace

void open_culvert(lua_State* lua) {
  constexpr std::array<luaL_Reg, 8> kFunctions{{{"log", catching<write_log>},
                                                {"crc16_modbus", crc16_modbus},
                                                {"crc32", crc32_of},
                                                {"base64_encode", base64_encode},
                                                {"base64_decode", catching<base64_decode>},
                                                {"gzip", catching<gzip>},
                                                {"gunzip", catching<gunzip>}}};
  lua_newtable(lua);
  luaL_setfuncs(lua, kFunctions.data(), 0);
  lua_setglobal(lua, "culvert");
  lua_register(lua, "print", catching<write_log>);
}

}  // namespace culvert::script
