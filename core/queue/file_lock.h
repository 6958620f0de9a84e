#pragma once

#include <filesystem>
#include <optional>

#include "core/net/descriptor.h"

namespace culvert::queue {

// The same for all engines of one daemon, and different for another daemon.
using ServiceId = uint32_t;

// The sole right to a queue's file. It also keeps other users of SQLite out.
class FileLock {
 public:
  // Creates the file if need be. Returns nothing while `service` itself holds it, which is worth waiting for. Throws
  // with the cause if it cannot be used, and then leaves it untouched.
  static std::optional<FileLock> acquire(const std::filesystem::path& path, ServiceId service);

  int descriptor() const { return file_.get(); }
  const std::filesystem::path& path() const { return path_; }  // with no symbolic link in it
  std::filesystem::path wal_path() const { return path_.native() + "-wal"; }
  uint64_t file_size() const;
  uint64_t disk_usage() const;  // with the log
  bool is_in_place() const;     // or else the file has been removed or replaced

  // These are for a file that SQLite has closed, and throw with the cause.
  void clear_file();
  void replace_file(FileLock other);

 private:
  FileLock(Descriptor file, std::filesystem::path path) : file_(std::move(file)), path_(std::move(path)) {}

  Descriptor file_;
  std::filesystem::path path_;
};

}  // namespace culvert::queue
