#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "core/base/bytes.h"
#include "core/migration/records.h"

// Version 1 of a disk queue's file, as docs/disk-queue.md describes it.
namespace culvert::queue {

inline constexpr uint32_t kApplicationId = 0x436c7651;  // "ClvQ"
inline constexpr uint32_t kVersion = 1;
inline constexpr size_t kPageSize = 64 * kKiB;  // the largest, which fills the fastest
inline constexpr uint32_t kLedgerPage = 2;      // since its table is made first

// A row's place in the order, and its rowid.
using Position = int64_t;

struct Amount {
  uint64_t messages = 0;
  uint64_t bytes = 0;  // of the rows' bodies

  Amount& operator+=(Amount other) { return *this = {messages + other.messages, bytes + other.bytes}; }
  Amount& operator-=(Amount other) { return *this = {messages - other.messages, bytes - other.bytes}; }
};

// What the file holds. It changes in the same transaction as the rows.
struct Ledger {
  Amount stored{};
  Position begin = 0;  // no row is before it
  Position end = 0;    // all rows are before it
};

// The file's content is wrong, so trying again will not help.
struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Amount amount_of(const FramesRecord& frames);

// The decoders take any bytes, and return nothing for those that the encoders did not make.
std::string encode_row(Position position, const FramesRecord& frames);
std::optional<FramesRecord> decode_row(Position position, Bytes body);
std::string encode_ledger(const Ledger& ledger);
std::optional<Ledger> decode_ledger(Bytes body);

// How many messages a damaged row seems to have had, going by its start. It is 0 if that makes no sense.
uint64_t guess_messages(Bytes start, uint64_t body_size);

}  // namespace culvert::queue
