#pragma once

#include <string>
#include <vector>

// Builds a ClientHello piece by piece.
namespace culvert::hello_bytes {

inline std::string counted(size_t width, const std::string& bytes) {
  std::string length;
  while (width-- > 0) length += static_cast<char>(bytes.size() >> 8 * width);
  return length + bytes;
}

inline std::string extension(char type, const std::string& data) { return std::string{0, type} + counted(2, data); }
inline std::string padding(size_t size) { return extension(21, std::string(size, '\0')); }
inline std::string sni(const std::string& name) { return extension(0, counted(2, '\0' + counted(2, name))); }

inline std::string alpn(const std::vector<std::string>& protocols) {
  std::string list;
  for (const std::string& protocol : protocols) list += counted(1, protocol);
  return extension(16, counted(2, list));
}

inline std::string message_ending(const std::string& tail) {
  const std::string start = "\x03\x03" + std::string(32, 'r') + counted(1, "id") + counted(2, "\x13\x01");
  return '\x01' + counted(3, start + counted(1, {'\0'}) + tail);
}

inline std::string message(const std::string& extensions) { return message_ending(counted(2, extensions)); }

inline std::string records(const std::string& bytes, size_t size = 16384) {
  std::string wire;
  for (size_t at = 0; at < bytes.size(); at += size) wire += "\x16\x03\x01" + counted(2, bytes.substr(at, size));
  return wire;
}

}  // namespace culvert::hello_bytes
