#include "core/queue/page_reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace culvert::queue {
namespace {

constexpr Bytes kSqliteMagic{"SQLite format 3\0", 16};
constexpr size_t kFreelistOffset = 32;
constexpr size_t kUserVersionOffset = 60;
constexpr size_t kApplicationIdOffset = 68;

constexpr size_t kWalHeaderSize = 32;
constexpr size_t kWalFrameHeaderSize = 24;

constexpr char kTableLeaf = 0x0d;
constexpr size_t kLeafHeaderSize = 8;
constexpr size_t kLinkSize = sizeof(PageReader::PageNumber);
constexpr uint64_t kLongestPayload = 1'000'000'000;

std::string read_at(int file, off_t offset, size_t size) {
  std::string bytes(size, '\0');
  if (pread(file, bytes.data(), size, offset) < 0) bytes.assign(size, '\0');
  return bytes;
}

off_t size_of_file(int file) {
  struct stat status {};
  if (fstat(file, &status) != 0) throw std::system_error(errno, std::generic_category(), "cannot read its size");
  return status.st_size;
}

uint32_t big_endian_at(Bytes bytes, size_t offset, size_t size = 4) {
  uint32_t value = 0;
  for (const char byte : bytes.substr(offset, size)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t take_sqlite_varint(Bytes& bytes) {
  uint64_t value = 0;
  for (int count = 1; !bytes.empty(); ++count) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    if (count == 9) return value << 8 | byte;
    value = value << 7 | (byte & 0x7f);
    if (byte < 0x80) break;
  }
  return value;
}

// How much of a payload is in its leaf.
size_t local_size(uint64_t payload) {
  constexpr size_t kMost = kPageSize - 35;
  constexpr size_t kLeast = (kPageSize - 12) * 32 / 255 - 23;
  if (payload <= kMost) return payload;
  const size_t filling_last_page = kLeast + (payload - kLeast) % (kPageSize - kLinkSize);
  return filling_last_page <= kMost ? filling_last_page : kLeast;
}

}  // namespace

PageReader::PageReader(int file, const std::filesystem::path& wal)
    : file_(file), page_count_((size_of_file(file) + kPageSize - 1) / kPageSize) {
  if (!std::filesystem::exists(wal)) return;
  wal_ = Descriptor(open(wal.c_str(), O_RDONLY | O_CLOEXEC));
  if (!wal_) throw std::system_error(errno, std::generic_category(), "cannot open its write-ahead log");
  index_wal();
}

// The frames' checksums are not looked at, since the rows have their own.
void PageReader::index_wal() {
  constexpr off_t kFrameSize = kWalFrameHeaderSize + kPageSize;
  const std::string salt = read_at(wal_.get(), 16, 8);
  const off_t size = size_of_file(wal_.get());
  std::map<PageNumber, off_t> uncommitted;
  for (off_t offset = kWalHeaderSize; offset + kFrameSize <= size; offset += kFrameSize) {
    const std::string frame = read_at(wal_.get(), offset, kWalFrameHeaderSize);
    if (frame.substr(8, 8) != salt) break;
    uncommitted[big_endian_at(frame, 0)] = offset + kWalFrameHeaderSize;
    if (big_endian_at(frame, 4) == 0) continue;
    for (const auto& [number, start] : std::exchange(uncommitted, {})) in_wal_[number] = start;
  }
}

std::string PageReader::page(PageNumber number) const {
  if (const auto found = in_wal_.find(number); found != in_wal_.end()) {
    return read_at(wal_.get(), found->second, kPageSize);
  }
  return read_at(file_, (off_t{number} - 1) * off_t{kPageSize}, kPageSize);
}

PageReader::Header PageReader::header() const {
  const std::string first = page(1);
  return {first.starts_with(kSqliteMagic), big_endian_at(first, kUserVersionOffset),
          big_endian_at(first, kApplicationIdOffset)};
}

std::optional<Ledger> PageReader::ledger() const {
  const std::vector<Cell> found = cells(kLedgerPage);
  return found.empty() ? std::nullopt : decode_ledger(found.front().body);
}

std::vector<PageReader::PageNumber> PageReader::used_pages() const {
  std::vector<bool> is_free(size_t{page_count_} + 1);
  const auto mark = [&](PageNumber number) {
    if (number <= kLedgerPage || number > page_count_ || is_free[number]) return false;
    is_free[number] = true;
    return true;
  };
  for (PageNumber number = big_endian_at(page(1), kFreelistOffset); mark(number);) {
    const std::string trunk = page(number);
    const size_t leaves = big_endian_at(trunk, kLinkSize);
    if (leaves > kPageSize / kLinkSize - 2) break;
    for (size_t leaf = 0; leaf < leaves; ++leaf) mark(big_endian_at(trunk, (2 + leaf) * kLinkSize));
    number = big_endian_at(trunk, 0);
  }
  std::vector<PageNumber> used;
  for (PageNumber number = kLedgerPage + 1; number <= page_count_; ++number) {
    if (!is_free[number]) used.push_back(number);
  }
  for (auto past = in_wal_.upper_bound(page_count_); past != in_wal_.end(); ++past) used.push_back(past->first);
  return used;
}

std::vector<PageReader::Cell> PageReader::cells(PageNumber number) const {
  const std::string leaf = page(number);
  if (leaf.front() != kTableLeaf) return {};
  const size_t count = std::min<size_t>(big_endian_at(leaf, 3, 2), (kPageSize - kLeafHeaderSize) / 2);
  std::vector<Cell> found;
  for (size_t index = 0; index < count; ++index) {
    const size_t offset = big_endian_at(leaf, kLeafHeaderSize + 2 * index, 2);
    if (offset < kLeafHeaderSize || offset >= kPageSize) continue;
    if (std::optional<Cell> cell = read_cell(Bytes(leaf).substr(offset))) found.push_back(std::move(*cell));
  }
  return found;
}

// Both tables' records have a null in place of the rowid, and then a blob.
std::optional<PageReader::Cell> PageReader::read_cell(Bytes bytes) const {
  const uint64_t payload = take_sqlite_varint(bytes);
  Cell cell{.position = static_cast<Position>(take_sqlite_varint(bytes))};
  const size_t local = local_size(payload);
  if (payload > kLongestPayload || local > bytes.size()) return {};
  Bytes record = bytes.substr(0, local);
  const uint64_t header_size = take_sqlite_varint(record);
  const uint64_t null_type = take_sqlite_varint(record);
  const uint64_t blob_type = take_sqlite_varint(record);
  if (header_size != local - record.size() || null_type != 0) return {};
  cell.body_size = payload - header_size;
  if (blob_type != 12 + 2 * cell.body_size) return {};
  cell.body = record;
  for (PageNumber next = big_endian_at(bytes, local); cell.body.size() < cell.body_size && next != 0;) {
    const std::string overflow = page(next);
    cell.overflow.push_back(std::exchange(next, big_endian_at(overflow, 0)));
    cell.body.append(overflow, kLinkSize, cell.body_size - cell.body.size());
  }
  return cell;
}

}  // namespace culvert::queue
