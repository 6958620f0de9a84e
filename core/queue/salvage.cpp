#include "core/queue/salvage.h"

#include <fcntl.h>

#include "core/queue/page_reader.h"
#include "core/queue/queue_file.h"

namespace culvert::queue {
namespace {

constexpr size_t kPagesInSalvageStep = kMiB / kPageSize;  // a step is on the disk three times over

std::filesystem::path salvage_path(const FileLock& lock) { return lock.path().native() + "-salvage"; }

class Copier {
 public:
  Copier(const PageReader& source, int source_file, QueueFile& target)
      : source_(source), source_file_(source_file), target_(target) {}

  // Returns the number of messages in the rows that were found damaged, as far as those tell.
  uint64_t copy_all() {
    const std::vector<PageReader::PageNumber> pages = source_.used_pages();
    for (auto next = pages.begin(); next != pages.end();) {
      target_.transact([&] {
        while (next != pages.end() && copied_.size() < kPagesInSalvageStep) copy_page(*next++);
      });
      target_.checkpoint();
      free_copied_pages();
    }
    return damaged_;
  }

 private:
  void copy_page(PageReader::PageNumber number) {
    bool has_rows = false;
    for (const PageReader::Cell& cell : source_.cells(number)) {
      const std::optional<FramesRecord> frames = decode_row(cell.position, cell.body);
      if (!frames) {
        damaged_ += guess_messages(cell.body, cell.body_size);
        continue;
      }
      if (!target_.contains(cell.position)) target_.insert(cell.position, *frames);
      copied_.insert(copied_.end(), cell.overflow.begin(), cell.overflow.end());
      has_rows = true;
    }
    if (has_rows) copied_.push_back(number);
  }

  // A file system that has no holes refuses, and then needs room for both files.
  void free_copied_pages() {
    for (const off_t number : std::exchange(copied_, {})) {
      fallocate(source_file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (number - 1) * off_t{kPageSize}, kPageSize);
    }
  }

  const PageReader& source_;
  const int source_file_;
  QueueFile& target_;
  std::vector<PageReader::PageNumber> copied_;
  uint64_t damaged_ = 0;
};

}  // namespace

Salvaged salvage(FileLock& lock, ServiceId service) {
  std::optional<FileLock> target_lock = FileLock::acquire(salvage_path(lock), service);
  if (!target_lock) throw std::runtime_error(salvage_path(lock).native() + " is in use");
  const PageReader source(lock.descriptor(), lock.wal_path());
  const std::optional<Ledger> ledger = source.ledger();
  uint64_t found = 0;
  try {
    QueueFile target(*target_lock);
    found = Copier(source, lock.descriptor(), target).copy_all();
    found += target.ledger().stored.messages;
    target.close();
  } catch (const Damaged&) {
    target_lock->clear_file();  // the next attempt could do nothing with it either
    throw;
  }
  lock.replace_file(std::move(*target_lock));
  return {ledger ? ledger->stored.messages : found, ledger.has_value()};
}

bool is_salvage_unfinished(const FileLock& lock) { return std::filesystem::exists(salvage_path(lock)); }

}  // namespace culvert::queue
