#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "config/faults.h"
#include "core/base/bytes.h"

// A document with its aliases and merges resolved. Every scalar is text: the key that reads it gives it a type.
namespace culvert::config {

inline constexpr size_t kLargestFile = 16 * kMiB;
inline constexpr size_t kLargestExpansion = 64 * kMiB;  // of the text that aliases, or variables, stand for
inline constexpr size_t kDeepestNesting = 64;

struct Node;

// A key of a map with its value, or an item of a list.
struct Entry {
  std::string key{};
  Position at{};
  Node* node = nullptr;  // shared with every alias of it
};

struct Node {
  enum class Kind : uint8_t { null, scalar, list, map, broken };  // the fault of a broken one is already recorded

  Kind kind = Kind::null;
  Position at{};
  std::string text{};
  std::vector<Entry> entries{};
  bool is_unquoted = false;

  const Entry* find(std::string_view key) const {
    const auto found = std::ranges::find(entries, key, &Entry::key);
    return found == entries.end() ? nullptr : &*found;
  }
};

// Owns the nodes, with those of included files.
struct Tree {
  std::deque<Node> nodes{};
  Entry root{};

  // What aliases and variables have stood for so far. The limits are for all files together.
  size_t aliased_nodes = 0;
  size_t aliased_bytes = 0;
  size_t variable_bytes = 0;
};

// Leaves out the top-level keys that start with x-. Records what it finds wrong in `faults`, and throws Reported if it
// cannot go on.
Tree parse_yaml(std::string_view bytes, Faults& faults);
// The same for an included file, whose nodes go to `tree`. Returns its root, which has no node if the file is empty.
Entry parse_yaml(std::string_view bytes, uint32_t file, Tree& tree, Faults& faults);

// Replaces ${VAR} in the values under `root`, a node of `tree`. A value whose variable is not set becomes broken.
void expand_variables(Node& root, Tree& tree, Faults& faults);

}  // namespace culvert::config
