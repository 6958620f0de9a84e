#include "core/queue/file_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "core/queue/page_reader.h"

namespace culvert::queue {
namespace {

constexpr mode_t kFileMode = 0600;

void require_success(bool success, const char* what) {
  if (!success) throw std::system_error(errno, std::generic_category(), what);
}

// The lock covers the bytes that SQLite locks, at 1 GiB. Its length tells others which service holds it.
struct flock lock_range(ServiceId service) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = (off_t{1} << 32) + service};
}

bool try_lock(int file, ServiceId service) {
  struct flock range = lock_range(service);
  if (fcntl(file, F_OFD_SETLK, &range) == 0) return true;
  require_success((errno == EAGAIN || errno == EACCES) && fcntl(file, F_OFD_GETLK, &range) == 0, "cannot lock it");
  if (range.l_type == F_UNLCK || range.l_len == lock_range(service).l_len) return false;
  throw std::runtime_error("it is in use by another daemon or program");
}

// SQLite is not asked, since it may write to a file that it opens.
void require_queue(int file) {
  const PageReader pages(file);
  if (pages.is_empty()) return;
  const PageReader::Header header = pages.header();
  const bool is_queue = header.application_id == kApplicationId || (!header.is_sqlite && pages.ledger());
  if (!is_queue) throw std::runtime_error("it is not a culvert queue");
  if (header.is_sqlite && header.user_version > kVersion) {
    throw std::runtime_error(
        fmt::format("its format is version {}, and this culvert reads only version {}", header.user_version, kVersion));
  }
}

}  // namespace

std::optional<FileLock> FileLock::acquire(const std::filesystem::path& path, ServiceId service) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, kFileMode));
  require_success(file || errno != ENOENT, "its folder is missing");
  struct stat status {};
  require_success(file && fstat(file.get(), &status) == 0, "cannot open it for writing");
  if (!S_ISREG(status.st_mode)) throw std::runtime_error("it is not a regular file");
  FileLock lock(std::move(file), std::filesystem::canonical(path));
  require_success(faccessat(AT_FDCWD, lock.path_.parent_path().c_str(), W_OK, AT_EACCESS) == 0,
                  "cannot write to its folder");
  if (!try_lock(lock.descriptor(), service) || !lock.is_in_place()) return {};
  require_queue(lock.descriptor());
  // SQLite gives the log the mode of the file.
  require_success((status.st_mode & ALLPERMS) == kFileMode || fchmod(lock.descriptor(), kFileMode) == 0,
                  "cannot set its mode to 0600");
  return lock;
}

uint64_t FileLock::file_size() const {
  struct stat status {};
  require_success(fstat(file_.get(), &status) == 0, "cannot read its size");
  return status.st_size;
}

uint64_t FileLock::disk_usage() const {
  struct stat wal {};
  return file_size() + (stat(wal_path().c_str(), &wal) == 0 ? wal.st_size : 0);
}

bool FileLock::is_in_place() const {
  struct stat held {};
  struct stat named {};
  return fstat(file_.get(), &held) == 0 && stat(path_.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

// In this order a crash brings back no row, since SQLite ignores the log of an empty file.
void FileLock::clear_file() {
  require_success(ftruncate(file_.get(), 0) == 0, "cannot truncate it");
  std::filesystem::remove(wal_path());
}

void FileLock::replace_file(FileLock other) {
  std::filesystem::remove(wal_path());
  std::filesystem::rename(other.path_, path_);
  file_ = std::move(other.file_);
}

}  // namespace culvert::queue
