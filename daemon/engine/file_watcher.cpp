#include "daemon/engine/file_watcher.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <array>
#include <deque>
#include <optional>

#include "core/base/log.h"
#include "core/base/text.h"

namespace culvert {
namespace {

constexpr Duration kSettleTime = 100ms;  // a certificate and its key come one after the other
constexpr Duration kWriterPause = 2s;    // half a file may be a valid one, so wait for its writer to close it
constexpr int kMostSymlinks = 40;

constexpr uint32_t kFolderEvents = IN_CREATE | IN_MOVED_TO;
constexpr uint32_t kFileEvents = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB;

}  // namespace

FileWatcher::FileWatcher(EventLoop& loop, EventLoop::Task on_change)
    : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)), settling_(loop), on_change_(std::move(on_change)) {
  if (!inotify_) throw std::system_error(errno, std::generic_category(), "--watch cannot use inotify");
  loop.on_readable(inotify_.get(), [this] { read_events(); });
}

FileWatcher::Stamp FileWatcher::stamp_of(const Path& file) {
  struct stat status {};
  stat(file.c_str(), &status);
  return {status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void FileWatcher::watch(const std::vector<Path>& files) {
  std::map<Path, Stamp> stamps;
  for (const Path& file : files) stamps[file] = stamps_.contains(file) ? stamps_[file] : stamp_of(file);
  stamps_ = std::move(stamps);
  place_watches();
}

void FileWatcher::watch_too(const std::vector<Path>& files) {
  for (const Path& file : files) {
    if (stamps_.try_emplace(file).second) settling_.set(kSettleTime, [this] { compare(); });
  }
}

void FileWatcher::mark_as_read() {
  for (auto& [file, stamp] : stamps_) stamp = stamp_of(file);
}

void FileWatcher::read_events() {
  alignas(inotify_event) std::array<char, 16 * kKiB> events{};
  const ssize_t size = read(inotify_.get(), events.data(), events.size());
  std::optional<uint32_t> latest;
  for (const char* at = events.data(); at < events.data() + size;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(at);
    const auto watched = entries_.find(event.wd);
    const bool matters = watched != entries_.end() && watched->second.contains(event.len > 0 ? event.name : "");
    if (matters || (event.mask & IN_Q_OVERFLOW)) latest = event.mask;
    at += sizeof event + event.len;
  }
  if (!latest) return;
  if (*latest & kFolderEvents) place_watches();
  settling_.set(*latest & IN_MODIFY ? kWriterPause : kSettleTime, [this] { compare(); });
}

void FileWatcher::compare() {
  place_watches();
  const auto before = stamps_;
  mark_as_read();
  if (stamps_ != before) on_change_();
}

void FileWatcher::place_watches() {
  const auto earlier = std::exchange(entries_, {});
  for (const auto& entry : stamps_) follow(entry.first);
  for (const auto& entry : earlier) {
    if (!entries_.contains(entry.first)) inotify_rm_watch(inotify_.get(), entry.first);
  }
}

// Resolves the path as the kernel would, and watches every name on the way.
void FileWatcher::follow(const Path& file) {
  Path reached;
  std::deque<Path> ahead(file.begin(), file.end());
  for (int links = 0; !ahead.empty() && links < kMostSymlinks;) {
    const Path name = std::move(ahead.front());
    ahead.pop_front();
    if (name.is_relative()) add_watch(reached, kFolderEvents, name);
    std::error_code not_a_link;
    const Path target = std::filesystem::read_symlink(reached / name, not_a_link);
    if (not_a_link) {
      reached /= name;
    } else {
      ahead.insert(ahead.begin(), target.begin(), target.end());
      ++links;
    }
  }
  add_watch(reached, kFileEvents, "");
}

void FileWatcher::add_watch(const Path& path, uint32_t events, const std::string& entry) {
  if (const int watch = inotify_add_watch(inotify_.get(), path.c_str(), events | IN_MASK_ADD); watch >= 0) {
    entries_[watch].insert(entry);
  } else if (errno == ENOSPC) {
    log::warn("cannot watch {}: raise fs.inotify.max_user_watches", printable(path.string()));
  }
}

}  // namespace culvert
