#include "core/queue/format.h"

#include <xxhash.h>

#include <boost/endian/conversion.hpp>
#include <numeric>

namespace culvert::queue {
namespace {

constexpr size_t kChecksumSize = sizeof(uint64_t);
constexpr size_t kRowHeaderSize = kChecksumSize + 3 * sizeof(uint32_t);
constexpr size_t kLedgerSize = kChecksumSize + 4 * sizeof(uint64_t);
constexpr Position kLedgerSeed = INT64_MAX;  // no row's

// Fills a body whose size is known. The checksum's seed ties the body to its place.
class BodyWriter {
 public:
  explicit BodyWriter(size_t size) : body_(size, '\0') {}

  template <class Number>
  void put(Number value) {
    boost::endian::endian_store<Number, sizeof value, boost::endian::order::little>(
        reinterpret_cast<unsigned char*>(&body_[at_]), value);
    at_ += sizeof value;
  }
  std::string seal(Position seed, Bytes rest = {}) {
    rest.copy(&body_[at_], rest.size());
    at_ = 0;
    put<uint64_t>(XXH3_64bits_withSeed(&body_[kChecksumSize], body_.size() - kChecksumSize, seed));
    return std::move(body_);
  }

 private:
  std::string body_;
  size_t at_ = kChecksumSize;
};

template <class Number>
Number take_number(Bytes& bytes) {
  const auto* const start = reinterpret_cast<const unsigned char*>(bytes.data());
  bytes.remove_prefix(sizeof(Number));
  return boost::endian::endian_load<Number, sizeof(Number), boost::endian::order::little>(start);
}

bool take_checksum(Bytes& body, Position seed) {
  const auto checksum = take_number<uint64_t>(body);
  return checksum == XXH3_64bits_withSeed(body.data(), body.size(), seed);
}

struct RowHeader {
  uint64_t messages, keys, retries;

  static RowHeader take(Bytes& bytes) {
    return {take_number<uint32_t>(bytes), take_number<uint32_t>(bytes), take_number<uint32_t>(bytes)};
  }
  uint64_t frames_offset() const { return kRowHeaderSize + (messages + keys) * sizeof(uint32_t) + retries; }
  bool fits(uint64_t body_size) const {
    return messages > 0 && keys <= messages && retries <= messages && frames_offset() <= body_size;
  }
};

}  // namespace

Amount amount_of(const FramesRecord& frames) {
  const RowHeader header{frames.sizes.size(), frames.keys.size(), frames.retries.size()};
  return {header.messages, header.frames_offset() + frames.bytes.size()};
}

std::string encode_row(Position position, const FramesRecord& frames) {
  BodyWriter body(amount_of(frames).bytes);
  for (const size_t count : {frames.sizes.size(), frames.keys.size(), frames.retries.size()}) body.put<uint32_t>(count);
  for (const uint32_t size : frames.sizes) body.put(size);
  for (const uint64_t key : frames.keys) body.put<uint32_t>(key);
  for (const uint8_t retry : frames.retries) body.put(retry);
  return body.seal(position, frames.bytes);
}

std::optional<FramesRecord> decode_row(Position position, Bytes body) {
  const size_t body_size = body.size();
  if (body_size < kRowHeaderSize || !take_checksum(body, position)) return {};
  const RowHeader header = RowHeader::take(body);
  if (!header.fits(body_size)) return {};
  FramesRecord frames;
  frames.sizes.resize(header.messages);
  frames.keys.resize(header.keys);
  frames.retries.resize(header.retries);
  for (uint32_t& size : frames.sizes) size = take_number<uint32_t>(body);
  for (uint64_t& key : frames.keys) key = take_number<uint32_t>(body);
  for (uint8_t& retry : frames.retries) retry = take_number<uint8_t>(body);
  if (std::accumulate(frames.sizes.begin(), frames.sizes.end(), uint64_t{0}) != body.size()) return {};
  frames.bytes = body;
  return frames;
}

std::string encode_ledger(const Ledger& ledger) {
  BodyWriter body(kLedgerSize);
  body.put(ledger.stored.messages);
  body.put(ledger.stored.bytes);
  body.put(ledger.begin);
  body.put(ledger.end);
  return body.seal(kLedgerSeed);
}

std::optional<Ledger> decode_ledger(Bytes body) {
  if (body.size() != kLedgerSize || !take_checksum(body, kLedgerSeed)) return {};
  return Ledger{{take_number<uint64_t>(body), take_number<uint64_t>(body)},
                take_number<Position>(body),
                take_number<Position>(body)};
}

uint64_t guess_messages(Bytes start, uint64_t body_size) {
  if (start.size() < kRowHeaderSize) return 0;
  start.remove_prefix(kChecksumSize);
  const RowHeader header = RowHeader::take(start);
  return header.fits(body_size) ? header.messages : 0;
}

}  // namespace culvert::queue
