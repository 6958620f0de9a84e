#include "tape.h"

#include <array>
#include <cstdint>
#include <fstream>
#include <random>

#include "fail.h"

namespace load {
namespace {

Tape echoed(const std::string& pass, size_t size) {
  Track track{.bytes = pass + pass, .ends = {}};
  for (size_t end = size; end <= pass.size(); end += size) track.ends.push_back(end);
  return {track, track};
}

Tape letters(size_t size) {
  std::mt19937 random(1);
  std::string pass(size * (kChunk / size + 1), '\0');
  std::ranges::generate(pass, [&] { return static_cast<char>('a' + random() % 26); });
  for (size_t at = 0; at < pass.size(); at += size) {
    pass[at] = static_cast<char>((size - 2) >> 8);
    pass[at + 1] = static_cast<char>(size - 2);
  }
  return echoed(pass, size);
}

Tape noise(size_t size) {
  std::mt19937 random(1);
  std::string pass((kChunk + size - 1) / size * size, '\0');
  std::ranges::generate(pass, [&] { return static_cast<char>(random()); });
  return echoed(pass, size);
}

void append(Track& track, std::istream& file, size_t size) {
  track.bytes.resize(track.bytes.size() + size);
  file.read(&track.bytes[track.bytes.size() - size], static_cast<std::streamsize>(size));
  track.ends.push_back(track.bytes.size());
}

Tape recorded(const std::string& path) {
  Tape tape;
  std::ifstream file(path, std::ios::binary);
  for (std::array<uint32_t, 2> sizes{}; file.read(reinterpret_cast<char*>(sizes.data()), sizeof sizes);) {
    append(tape.requests, file, sizes[0]);
    append(tape.replies, file, sizes[1]);
  }
  if (tape.requests.bytes.empty() || tape.replies.bytes.empty()) fail("cannot read the tape");
  return tape;
}

}  // namespace

Tape Tape::open(const std::string& name) {
  const auto size = [&] { return std::stoul(name.substr(name.find(':') + 1)); };
  if (name.starts_with("letters:")) return letters(size());
  if (name.starts_with("noise:")) return noise(size());
  return recorded(name);
}

}  // namespace load
