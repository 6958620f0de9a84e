#pragma once

#include <cstdint>
#include <memory>
#include <thread>

#include "core/base/bytes.h"
#include "core/base/time.h"

namespace culvert {

// Writes lines to a descriptor from a thread of its own, in batches, so that adding one costs no system call and never
// waits for the reader. Thread-safe.
class LineWriter {
 public:
  // `capacity` bounds the bytes that wait behind the batch being written.
  LineWriter(int descriptor, size_t capacity);
  ~LineWriter();  // gives the reader a moment, then leaves the rest

  void add(Bytes line);  // with its line end
  bool flush(Duration timeout);
  uint64_t lost() const;  // lines that found no room, or that the descriptor refused

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;  // shared with the thread, which may be stuck in a write for ever
  std::thread thread_;
};

}  // namespace culvert
