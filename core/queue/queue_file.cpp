#include "core/queue/queue_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include <algorithm>

#include "core/base/text.h"

namespace culvert::queue {
namespace {

constexpr size_t kWalSize = 8 * kMiB;  // at which it is checkpointed
constexpr size_t kCacheSize = 2 * kMiB;

[[noreturn]] void throw_sqlite_error(sqlite3* database) {
  const std::string message = sqlite3_errmsg(database);
  switch (sqlite3_errcode(database)) {
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
      if (const int error = sqlite3_system_errno(database)) {
        throw std::system_error(error, std::generic_category(), message);
      }
      [[fallthrough]];
    case SQLITE_FULL:
    case SQLITE_NOMEM:
    case SQLITE_PERM:
    case SQLITE_TOOBIG:
      throw std::runtime_error(message);
    default:  // damage has many names, such as "no such table"
      throw Damaged(printable(message));
  }
}

}  // namespace

// One run of a prepared statement. What is bound must outlive it.
class QueueFile::Query {
 public:
  explicit Query(const Statement& statement) : statement_(statement.get()) {}
  Query(const Query&) = delete;
  ~Query() { sqlite3_reset(statement_); }

  Query& bind(int64_t number) { return check(sqlite3_bind_int64(statement_, ++bound_, number)); }
  Query& bind(Bytes blob) {
    return check(sqlite3_bind_blob64(statement_, ++bound_, blob.data(), blob.size(), SQLITE_STATIC));
  }
  // Returns whether there is a row.
  bool step() {
    const int result = sqlite3_step(statement_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) check(result);
    return result == SQLITE_ROW;
  }
  int64_t number(int column) const { return sqlite3_column_int64(statement_, column); }
  Bytes blob(int column) const {
    const auto* const start = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {start, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  Query& check(int result) {
    if (result != SQLITE_OK) throw_sqlite_error(sqlite3_db_handle(statement_));
    return *this;
  }

  sqlite3_stmt* statement_;
  int bound_ = 0;
};

void QueueFile::Closer::operator()(sqlite3* database) const { sqlite3_close(database); }
void QueueFile::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

QueueFile::QueueFile(FileLock& lock) : lock_(lock) {
  lock_.file_size() == 0 ? create() : open();
  execute(fmt::format("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
                      kWalSize / kPageSize, 2 * kWalSize));
  execute(fmt::format("PRAGMA cache_size = {}", kCacheSize / kPageSize));
  select_ = prepare("SELECT position, body FROM batches WHERE position >= ? ORDER BY position");
  insert_ = prepare("INSERT INTO batches VALUES (?, ?)");
  delete_ = prepare("DELETE FROM batches WHERE position = ?");
  update_ledger_ = prepare("UPDATE ledger SET body = ?");
  page_count_ = prepare("PRAGMA page_count");
  const Statement select_ledger = prepare("SELECT body FROM ledger");
  Query query(select_ledger);
  const std::optional<Ledger> ledger = query.step() ? decode_ledger(query.blob(0)) : std::nullopt;
  if (!ledger) throw Damaged("its ledger has a wrong checksum");
  ledger_ = *ledger;
}

// FileLock does the locking. In exclusive mode the log's index is in memory, so there is no -shm file. Debian's default
// of secure_delete would write every removed row once more.
void QueueFile::open() {
  sqlite3* database = nullptr;
  const int result =
      sqlite3_open_v2(lock_.path().c_str(), &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none");
  database_.reset(database);
  if (result != SQLITE_OK) throw_sqlite_error(database);
  sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  execute(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;"
      "PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON");
}

// This bypasses the log, so that the file itself says what it is from its first write.
void QueueFile::create() {
  try {
    open();
    execute(
        fmt::format("PRAGMA page_size = {}; PRAGMA auto_vacuum = NONE; PRAGMA journal_mode = OFF; BEGIN;"
                    "PRAGMA application_id = {}; PRAGMA user_version = {};"
                    "CREATE TABLE ledger (id INTEGER PRIMARY KEY, body BLOB NOT NULL);"
                    "CREATE TABLE batches (position INTEGER PRIMARY KEY, body BLOB NOT NULL)",
                    kPageSize, kApplicationId, kVersion));
    Query(prepare("INSERT INTO ledger VALUES (1, ?)")).bind(encode_ledger({})).step();
    execute("COMMIT");
  } catch (...) {
    database_.reset();
    lock_.clear_file();
    throw;
  }
}

bool QueueFile::contains(Position position) {
  return Query(prepare("SELECT 1 FROM batches WHERE position = ?")).bind(position).step();
}

std::vector<StoredRow> QueueFile::read(Position from, size_t bytes) {
  std::vector<StoredRow> rows;
  Query query(select_);
  query.bind(from);
  for (size_t total = 0; total < bytes && query.step();) {
    const Position position = query.number(0);
    const Bytes body = query.blob(1);
    std::optional<FramesRecord> frames = decode_row(position, body);
    if (!frames) throw Damaged("a row has a wrong checksum");
    if (position < std::exchange(from, position + 1)) throw Damaged("its rows are out of order");
    rows.push_back({position, std::move(*frames)});
    total += body.size();
  }
  return rows;
}

void QueueFile::transact(const std::function<void()>& change) {
  const Ledger before = ledger_;
  try {
    execute("BEGIN");
    change();
    Query(update_ledger_).bind(encode_ledger(ledger_)).step();
    reserve_pages();
    execute("COMMIT");
  } catch (...) {
    ledger_ = before;
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);  // SQLite may have done so
    throw;
  }
}

void QueueFile::insert(Position position, const FramesRecord& frames) {
  Query(insert_).bind(position).bind(encode_row(position, frames)).step();
  ledger_.stored += amount_of(frames);
  ledger_.begin = std::min(ledger_.begin, position);
  ledger_.end = std::max(ledger_.end, position + 1);
}

void QueueFile::erase(Position position, Amount amount) {
  Query(delete_).bind(position).step();
  if (sqlite3_changes(database_.get()) != 1) throw Damaged("a row is missing");
  ledger_.stored -= amount;
}

// A log whose pages do not fit in the file could never be reused, and then a full disk could not even record removals.
void QueueFile::reserve_pages() {
  Query query(page_count_);
  query.step();
  const off_t needed = query.number(0) * off_t{kPageSize};
  const off_t size = lock_.file_size();
  if (needed <= size) return;
  if (const int error = posix_fallocate(lock_.descriptor(), size, needed - size)) {
    throw std::system_error(error, std::generic_category(), "cannot grow it");
  }
}

void QueueFile::checkpoint() {
  if (sqlite3_wal_checkpoint(database_.get(), nullptr) != SQLITE_OK) throw_sqlite_error(database_.get());
}

void QueueFile::close() {
  checkpoint();
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);  // so that it removes the log
  for (Statement* statement : {&select_, &insert_, &delete_, &update_ledger_, &page_count_}) statement->reset();
  database_.reset();
}

void QueueFile::execute(const std::string& sql) {
  if (sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    throw_sqlite_error(database_.get());
  }
}

QueueFile::Statement QueueFile::prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    throw_sqlite_error(database_.get());
  }
  return Statement(statement);
}

}  // namespace culvert::queue
