#include "daemon/engine/file_watcher.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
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
constexpr uint32_t kListingEvents = kFolderEvents | IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF;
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

void FileWatcher::watch(const std::vector<Path>& files, const std::vector<FolderListing>& listings) {
  std::map<Path, Stamp> stamps;
  for (const Path& file : files) stamps[file] = stamps_.contains(file) ? stamps_[file] : stamp_of(file);
  stamps_ = std::move(stamps);
  listings_ = listings;
  place_watches();
  std::vector<FolderListing> present = listings;
  for (FolderListing& listing : present) listing.read();
  if (present != listings) settling_.set(kSettleTime, [this] { compare(); });  // since they were loaded
}

void FileWatcher::watch_too(const std::vector<Path>& files, const std::vector<FolderListing>& listings) {
  for (const FolderListing& listing : listings) {
    if (std::ranges::count(listings_, listing) > 0) continue;
    listings_.push_back(listing);
    settling_.set(kSettleTime, [this] { compare(); });
  }
  for (const Path& file : files) {
    if (stamps_.try_emplace(file).second) settling_.set(kSettleTime, [this] { compare(); });
  }
}

void FileWatcher::mark_as_read() {
  for (auto& [file, stamp] : stamps_) stamp = stamp_of(file);
  for (FolderListing& listing : listings_) listing.read();
}

bool FileWatcher::matters(int watch, const std::string& name) const {
  const auto [first, last] = listed_.equal_range(watch);
  if (std::any_of(first, last, [&](const auto& entry) { return listings_[entry.second].matches(name); })) return true;
  const auto watched = entries_.find(watch);
  return watched != entries_.end() && watched->second.contains(name);
}

void FileWatcher::read_events() {
  alignas(inotify_event) std::array<char, 16 * kKiB> events{};
  const ssize_t size = read(inotify_.get(), events.data(), events.size());
  std::optional<uint32_t> latest;
  for (const char* at = events.data(); at < events.data() + size;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(at);
    if (matters(event.wd, event.len > 0 ? event.name : "") || (event.mask & IN_Q_OVERFLOW)) latest = event.mask;
    at += sizeof event + event.len;
  }
  if (!latest) return;
  if (*latest & kFolderEvents) place_watches();
  settling_.set(*latest & IN_MODIFY ? kWriterPause : kSettleTime, [this] { compare(); });
}

void FileWatcher::compare() {
  place_watches();
  const std::pair before(stamps_, listings_);
  mark_as_read();
  if (stamps_ != before.first || listings_ != before.second) on_change_();
}

void FileWatcher::place_watches() {
  const auto earlier = std::exchange(entries_, {});
  for (const auto& entry : stamps_) add_watch(follow(entry.first), kFileEvents, "");
  listed_.clear();
  for (size_t index = 0; index < listings_.size(); ++index) {
    // IN_MODIFY tells of a writer that has yet to finish a new file.
    listed_.emplace(add_watch(follow(listings_[index].folder), kListingEvents | kFileEvents, ""), index);
  }
  for (const auto& entry : earlier) {
    if (!entries_.contains(entry.first)) inotify_rm_watch(inotify_.get(), entry.first);
  }
}

// Resolves the path as the kernel would, and watches every name on the way.
FileWatcher::Path FileWatcher::follow(const Path& path) {
  Path reached;
  std::deque<Path> ahead(path.begin(), path.end());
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
  return reached;
}

int FileWatcher::add_watch(const Path& path, uint32_t events, const std::string& entry) {
  const int watch = inotify_add_watch(inotify_.get(), path.c_str(), events | IN_MASK_ADD);
  if (watch >= 0) {
    entries_[watch].insert(entry);
  } else if (errno == ENOSPC) {
    log::warn("cannot watch {}: raise fs.inotify.max_user_watches", printable(path.string()));
  }
  return watch;
}

}  // namespace culvert
