#include "config/script_files.h"

#include <fmt/core.h>

#include "config/config.h"
#include "config/read_file.h"
#include "config/tree.h"
#include "core/base/text.h"
#include "core/script/error.h"
#include "core/script/interpreters.h"

namespace culvert::config {

ScriptRef ScriptFiles::use(ScriptSpec wanted) {
  wanted.text = text_of(wanted.path);
  functions_of(wanted);
  std::shared_ptr<ScriptSpec>& known = uses_[{wanted.listener, wanted.path, wanted.options, wanted.calls.empty()}];
  if (known) {
    known->calls.merge(wanted.calls);
  } else {
    known = std::make_shared<ScriptSpec>(std::move(wanted));
  }
  return {known};
}

const std::vector<std::string>& ScriptFiles::functions_of(const ScriptSpec& script) {
  const std::pair key(script.path, script.options);
  if (const auto found = functions_.find(key); found != functions_.end()) return found->second;
  try {
    return functions_.emplace(key, script::check(script)).first->second;
  } catch (const ScriptError& error) {
    throw std::invalid_argument(error.what());
  }
}

std::vector<ScriptRef> ScriptFiles::all() const {
  std::vector<ScriptRef> scripts;
  scripts.reserve(uses_.size());
  for (const auto& use : uses_) scripts.push_back({use.second});
  return scripts;
}

std::shared_ptr<const std::string> ScriptFiles::text_of(const std::string& path) {
  if (const auto found = texts_.find(path); found != texts_.end()) return found->second;
  const auto refuse = [&path](std::string_view fault) {
    throw std::invalid_argument(fmt::format("{} {}", printable(path), fault));
  };
  if (!reads_files_) refuse("did not come with the excerpt");
  if (std::error_code ignored; std::filesystem::is_other(path, ignored)) refuse("is not a regular file");
  std::string text;
  try {
    text = read_file(path);
  } catch (const Error& error) {
    throw std::invalid_argument(error.what());
  }
  if (text.size() > kLargestFile) refuse(fmt::format("is larger than {} MiB", kLargestFile / kMiB));
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) refuse("is in UTF-16; save it as UTF-8");
  return texts_[path] = std::make_shared<const std::string>(std::move(text));
}

}  // namespace culvert::config
