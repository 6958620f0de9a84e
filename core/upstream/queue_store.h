#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/migration/records.h"

namespace culvert {

// An upstream's disk queue, as a worker sees it: rows of whole frames, in order. No call blocks. The work is done
// elsewhere, in the order of the calls, and the worker looks again later for its effects.
//
// A row is unread until take() gives it out. It then stays stored until it is removed, so that after a crash it is
// unread again.
class QueueStore {
 public:
  using RowId = uint32_t;  // names a row that has been taken, until it is removed; never 0

  struct Row {
    RowId id = 0;
    FramesRecord frames;
  };

  virtual ~QueueStore() = default;

  // One worker at a time uses the store. Returns false while another has it. All other calls need it.
  virtual bool claim() = 0;
  // Ends the claim. In one step, it replaces all rows that were taken by `first`, which go ahead of the unread ones.
  virtual void release(std::vector<FramesRecord> first) = 0;

  // Whether take() will give a row, now or later. It is true from the call of append(), and until the file is open. It
  // is false if the file cannot be opened.
  virtual bool has_unread() const = 0;
  // The oldest unread row, if it has been fetched.
  virtual std::optional<Row> take() = 0;
  virtual void remove(RowId row) = 0;

  // False while the queue is at `max_size`, the disk is full or failing, or writing is a few MiB behind. The calls that
  // add rows take them even then, and keep in memory what they cannot write yet.
  virtual bool has_room() const = 0;
  virtual void append(FramesRecord frames) = 0;
  // These add a row that counts as taken already, for frames that are on their way to a server: behind all, or ahead.
  virtual RowId prepend_taken(FramesRecord frames) = 0;
  virtual RowId append_taken(FramesRecord frames) = 0;
};

using QueueStores = std::map<std::string, std::shared_ptr<QueueStore>>;  // by upstream

}  // namespace culvert
