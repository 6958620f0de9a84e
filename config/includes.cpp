#include "config/includes.h"

#include <fmt/core.h>

#include <array>

#include "config/addresses.h"
#include "config/config.h"
#include "config/context.h"
#include "config/read_file.h"
#include "config/section.h"
#include "core/base/text.h"

namespace culvert::config {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostIncludedFiles = 10'000;
constexpr std::array<std::string_view, 2> kIncludedKeys{"listeners", "upstreams"};

bool has_wildcard(const fs::path& path) { return path.native().find_first_of("*?[") != std::string::npos; }

// A shell's extensions would leave files out in silence, since a pattern may match nothing.
void check_syntax(const Value& pattern, const fs::path& written) {
  if (!has_wildcard(written)) return;
  if (written.native().find("**") != std::string::npos) {
    pattern.fail("** is not supported; write a list, with a pattern for each depth");
  }
  if (const size_t brace = written.native().find('{'); written.native().find(',', brace) != std::string::npos) {
    pattern.fail("{a,b} is not supported; write a list, with a pattern for each");
  }
}

// `listeners` or `upstreams`, gathered from several files.
struct Gathered {
  std::optional<Position> at{};
  std::vector<Entry> entries{};
  std::map<std::string, Position> places{};
};

class Includer {
 public:
  Includer(const fs::path& shown, Context& context) : shown_folder_(shown.parent_path()), context_(context) {}

  void read(Tree& main, const fs::path& file, const Value& include) {
    is_new(file);
    std::vector<Entry>& entries = main.root.node->entries;
    for (const Entry& entry : entries) gather(entry);
    read_each(include.is(Node::Kind::list) ? include.items() : std::vector{include},
              [&](const Value& pattern) { read_matches(pattern, main); });
    for (auto& [key, all] : gathered_) {
      std::erase_if(entries, [&wanted = key](const Entry& entry) { return entry.key == wanted; });
      Node& map = main.nodes.emplace_back(Node{.kind = Node::Kind::map, .at = *all.at, .entries = all.entries});
      entries.push_back({.key = key, .at = *all.at, .node = &map});
    }
  }

 private:
  void read_matches(const Value& pattern, Tree& main) {
    const fs::path written = text().read(pattern);
    check_syntax(pattern, written);
    const fs::path folder = context_.folders.front();
    bool sound = true;
    for (const fs::path& file : files_of(pattern, written, folder)) {
      const fs::path shown = written.is_absolute() ? file : shown_folder_ / file.lexically_relative(folder);
      sound &= pattern.attempt([&] { read_one(pattern, file, shown, main); });
      if (context_.folders.size() > kMostIncludedFiles + 1) {
        pattern.fail(fmt::format("at most {} files can be included", kMostIncludedFiles));
      }
      if (size_ > kLargestFile) pattern.fail(fmt::format("the files are over {} MiB in all", kLargestFile / kMiB));
    }
    if (!sound) throw Reported{};
  }

  std::vector<fs::path> files_of(const Value& pattern, const fs::path& written, const fs::path& folder) {
    std::vector<fs::path> paths{folder};
    for (const fs::path& part : written) {
      std::vector<fs::path> deeper;
      for (const fs::path& path : paths) {
        for (const std::string& name : names_in(pattern, path, part)) deeper.push_back(absolute_path(name, path));
      }
      paths = std::move(deeper);
    }
    if (!has_wildcard(written)) return paths;
    std::erase_if(paths, [&](const fs::path& path) {
      std::error_code ignored;
      if (fs::is_directory(path, ignored)) return true;
      context_.files.insert(path);  // in apps/*/a.yaml, it may yet come
      return !has_wildcard(written.filename()) && fs::status(path, ignored).type() == fs::file_type::not_found;
    });
    return paths;
  }

  std::vector<std::string> names_in(const Value& pattern, const fs::path& folder, const fs::path& part) {
    if (!has_wildcard(part)) return {part};
    FolderListing& listing = context_.listings.emplace_back(FolderListing{folder, part});
    if (const std::error_code error = listing.read()) {
      pattern.fail(fmt::format("cannot list {}: {}", printable(folder.string()), error.message()));
    }
    return listing.names;
  }

  // Two patterns may match one file, and *.yaml the main one.
  bool is_new(const fs::path& file) {
    std::error_code error;
    const fs::path real = fs::canonical(file, error);
    return seen_.insert(error ? file : real).second;
  }

  void read_one(const Value& pattern, const fs::path& file, const fs::path& shown, Tree& main) {
    context_.files.insert(file);
    if (!is_new(file)) return;
    const std::string yaml = text_of(pattern, file);
    size_ += yaml.size();
    if (size_ > kLargestFile) return;
    context_.folders.push_back(file.parent_path());
    const Entry root = parse_yaml(yaml, context_.faults.add_file(shown), main, context_.faults);
    if (root.node == nullptr) return;
    expand_variables(*root.node, main, context_.faults);
    for (const Value& member : Value(root, {}, context_).members("a map with \"listeners\" or \"upstreams\"")) {
      if (gather(member.entry())) continue;
      const bool is_misspelt = !nearest(member.name(), kIncludedKeys).empty();
      context_.faults.fail(
          member.entry().at,
          is_misspelt
              ? unknown("key", member.name(), kIncludedKeys)
              : fmt::format("an included file has only \"listeners\" and \"upstreams\", not {}", quote(member.name())));
    }
  }

  static std::string text_of(const Value& pattern, const fs::path& file) {
    std::error_code ignored;
    if (fs::is_directory(file, ignored)) {
      pattern.fail(fmt::format("{} is a folder; write {}", quote(pattern.text()),
                               quote((fs::path(pattern.text()) / "*.yaml").string())));
    }
    if (fs::is_other(file, ignored)) pattern.fail(fmt::format("{} is not a regular file", printable(file.string())));
    try {
      return read_file(file);
    } catch (const Error& error) {
      pattern.fail(error.what());
    }
  }

  // Returns whether `entry` is one of those that are gathered.
  bool gather(const Entry& entry) {
    if (std::ranges::count(kIncludedKeys, entry.key) == 0) return false;
    const Value value(entry, entry.key, context_);
    if (value.is(Node::Kind::null)) return true;
    Gathered& all = gathered_[entry.key];
    if (!all.at) all.at = entry.at;
    for (const Value& member : value.members("a map from each name to its settings")) {
      const Entry& named = member.entry();
      if (const auto [first, fresh] = all.places.emplace(named.key, named.at); fresh) {
        all.entries.push_back(named);
      } else {
        context_.faults.add(named.at, fmt::format("{}: the name {} is given twice; the first is {}", entry.key,
                                                  quote(named.key), context_.faults.place(first->second, named.at)));
      }
    }
    return true;
  }

  fs::path shown_folder_;
  Context& context_;
  std::set<fs::path> seen_;
  std::map<std::string, Gathered> gathered_;
  size_t size_ = 0;
};

}  // namespace

void read_includes(Tree& main, const fs::path& file, Context& context) {
  const Entry* found = main.root.node->find("include");
  if (found == nullptr) return;
  const Entry include = *found;  // the entries of the root are about to change
  Includer(file, context).read(main, file, Value(include, include.key, context));
}

}  // namespace culvert::config
