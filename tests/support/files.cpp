#include "tests/support/files.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace culvert::test {

namespace fs = std::filesystem;

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const std::string& path, std::string_view content, bool executable) {
  const std::string draft = path + ".new";
  fs::create_directories(fs::path(path).parent_path());
  std::ofstream(draft, std::ios::binary) << content;
  if (executable) fs::permissions(draft, fs::perms::owner_exec, fs::perm_options::add);
  fs::rename(draft, path);
}

TempDir::TempDir() : path_(fs::temp_directory_path() / "culvert-test-XXXXXX") {
  if (!::mkdtemp(path_.data())) throw std::runtime_error("cannot make " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, std::string_view content, bool executable) const {
  write_file(*this / name, content, executable);
  return *this / name;
}

std::string TempDir::link(const std::string& name, const std::string& target) const {
  const std::string draft = *this / (name + ".new");
  fs::create_symlink(target, draft);
  fs::rename(draft, *this / name);
  return *this / name;
}

}  // namespace culvert::test
