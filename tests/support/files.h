#pragma once

#include <string>
#include <string_view>

namespace culvert::test {

std::string read_file(const std::string& path);  // empty if there is none
// Replaces the file in one step, and makes its folders.
void write_file(const std::string& path, std::string_view content, bool executable = false);

// A new folder, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view content, bool executable = false) const;
  // Points a symbolic link at `target` in one step, and returns the link's path.
  std::string link(const std::string& name, const std::string& target) const;

 private:
  std::string path_;
};

}  // namespace culvert::test
