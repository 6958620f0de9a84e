#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

// Numbers filed under byte strings, found by any text that starts with their string. It is a compressed trie, laid out
// as a sorted array.
class PrefixIndex {
 public:
  using Values = std::vector<uint64_t>;  // sorted
  using Entries = std::vector<std::pair<std::string, uint64_t>>;

  explicit PrefixIndex(Entries entries = {});

  bool empty() const { return nodes_.front().within.empty(); }

  // Adds the values of each key that `text` starts with.
  void find(Bytes text, std::vector<const Values*>& found) const;
  // Adds the values of all keys that start with `text`: those that more text could lead to.
  void find_extensions(Bytes text, std::vector<const Values*>& found) const;

 private:
  struct Node {
    std::string key;
    size_t parent = 0;  // the longest key that this one starts with
    Values own{};
    Values within{};  // with those of its descendants
  };

  std::vector<Node> nodes_;  // the first is the root, with an empty key
};

}  // namespace culvert
