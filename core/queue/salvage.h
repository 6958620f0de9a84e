#pragma once

#include "core/queue/file_lock.h"

namespace culvert::queue {

struct Salvaged {
  uint64_t messages_before = 0;  // that the damaged file should have had
  bool is_exact = false;         // or else its ledger was damaged too, and there may have been more
};

// Replaces a damaged file, which SQLite has closed, by one with every row that is intact. The rows keep their
// positions. It frees the old file's space as it goes, so it needs little more. If it throws or the process dies, it
// must be called again before the file is used, and goes on where it was.
Salvaged salvage(FileLock& lock, ServiceId service);
bool is_salvage_unfinished(const FileLock& lock);

}  // namespace culvert::queue
