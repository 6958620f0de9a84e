#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "core/base/folder_listing.h"
#include "core/net/descriptor.h"
#include "daemon/engine/event_loop.h"

namespace culvert {

// Tells when a file has changed and settled: written, replaced, or reached through a symlink or folder that was
// swapped; or when a pattern matches other files than it did. For the loop's thread, and it must last as long as the
// loop runs.
class FileWatcher {
 public:
  using Path = std::filesystem::path;

  FileWatcher(EventLoop& loop, EventLoop::Task on_change);  // throws std::system_error

  // Files that were already watched are still compared with how they were at the last change or mark_as_read().
  void watch(const std::vector<Path>& files, const std::vector<FolderListing>& listings = {});
  // Adds files until the next watch(). One that is new counts as changed if it exists, since it may have just come.
  void watch_too(const std::vector<Path>& files, const std::vector<FolderListing>& listings);
  // Takes the files as they are now for unchanged. Call it before reading them.
  void mark_as_read();

 private:
  using Stamp = std::tuple<dev_t, ino_t, off_t, time_t, long>;

  static Stamp stamp_of(const Path& file);
  void read_events();
  bool matters(int watch, const std::string& name) const;
  void compare();
  void place_watches();
  Path follow(const Path& path);
  int add_watch(const Path& path, uint32_t events, const std::string& entry);

  Descriptor inotify_;
  EventLoop::Timer settling_;
  EventLoop::Task on_change_;
  std::map<Path, Stamp> stamps_;
  std::map<int, std::set<std::string>> entries_;  // of each watched folder, those that lead to a file
  std::vector<FolderListing> listings_;
  std::multimap<int, size_t> listed_;  // the listings of each watched folder
};

}  // namespace culvert
