#include "daemon/admin/raw_tap.h"

#include <fmt/core.h>

#include <boost/algorithm/hex.hpp>
#include <iterator>
#include <stdexcept>

namespace culvert::admin {

void RawTap::see_input(const Endpoint& client, Bytes bytes, bool ends_message) {
  if (client_ && client.ip != *client_) return;
  if (full_.load(std::memory_order_relaxed) || bytes.size() > kLongestPiece) {
    missed_bytes_.fetch_add(bytes.size(), std::memory_order_relaxed);
    return;
  }
  const std::lock_guard lock(mutex_);
  pieces_.push_back({static_cast<uint32_t>(bytes.size()), ends_message});
  bytes_ += bytes;
  if (pieces_.size() >= kMostPieces || bytes_.size() >= kMostBytes) full_ = true;
}

std::string RawTap::take_lines() {
  std::vector<Piece> pieces;
  std::string bytes;
  uint64_t missed = 0;
  {
    const std::lock_guard lock(mutex_);
    pieces.swap(pieces_);
    bytes.swap(bytes_);
    missed = missed_bytes_.exchange(0);
    full_ = false;
  }
  std::string lines;
  lines.reserve(2 * (bytes.size() + pieces.size()));
  for (const char* next = bytes.data(); const Piece& piece : pieces) {
    if (!piece.ends_message) lines += kPartPrefix;
    boost::algorithm::hex(next, next + piece.size, std::back_inserter(lines));
    next += piece.size;
    lines += '\n';
  }
  if (missed > 0) lines += fmt::format("{} {} more bytes not shown\n", kCommentPrefix, missed);
  return lines;
}

std::string RawTap::bytes_of(Bytes line) {
  if (line.starts_with(kPartPrefix)) line.remove_prefix(1);
  std::string bytes;
  try {
    boost::algorithm::unhex(line.begin(), line.end(), std::back_inserter(bytes));
  } catch (const boost::algorithm::hex_decode_error&) {
    throw std::runtime_error("the daemon is too old for --raw");
  }
  return bytes;
}

}  // namespace culvert::admin
