#pragma once

#include <map>
#include <vector>

#include "core/spec/script_spec.h"

namespace culvert::config {

using ScriptTexts = std::map<std::string, std::shared_ptr<const std::string>>;  // by path

// The Lua files that one document names. Each is read once, and run once for each set of options. These functions throw
// std::invalid_argument, with words for the user.
class ScriptFiles {
 public:
  ScriptFiles() = default;
  // For an excerpt, which has its scripts with it and reads no file.
  explicit ScriptFiles(ScriptTexts texts) : texts_(std::move(texts)), reads_files_(false) {}

  // `wanted` lacks its text. Its `calls` are added to those of an earlier use that it shares globals with.
  ScriptRef use(ScriptSpec wanted);
  const std::vector<std::string>& functions_of(const ScriptSpec& script);

  std::vector<ScriptRef> all() const;

 private:
  std::shared_ptr<const std::string> text_of(const std::string& path);

  ScriptTexts texts_;
  bool reads_files_ = true;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> functions_;  // by path and options
  std::map<std::tuple<std::string, std::string, std::string, bool>, std::shared_ptr<ScriptSpec>> uses_;
};

}  // namespace culvert::config
