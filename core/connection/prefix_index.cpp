#include "core/connection/prefix_index.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr auto kNodeKey = [](const auto& node) { return Bytes(node.key); };

Bytes common_start(Bytes one, Bytes other) { return {one.begin(), std::ranges::mismatch(one, other).in1}; }

// Sorted, with the points at which they branch.
std::vector<Bytes> node_keys(const PrefixIndex::Entries& entries) {
  std::vector<Bytes> keys{Bytes()};
  for (const auto& [key, value] : entries) keys.push_back(key);
  std::ranges::sort(keys);
  for (size_t i = 1; i <= entries.size(); ++i) keys.push_back(common_start(keys[i - 1], keys[i]));
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace

PrefixIndex::PrefixIndex(Entries entries) {
  for (const Bytes key : node_keys(entries)) {
    size_t parent = nodes_.empty() ? 0 : nodes_.size() - 1;
    while (parent > 0 && !key.starts_with(nodes_[parent].key)) parent = nodes_[parent].parent;
    nodes_.push_back({.key = std::string(key), .parent = parent});
  }
  std::ranges::sort(entries, {}, &Entries::value_type::second);
  for (const auto& [key, value] : entries) {
    size_t at = std::ranges::lower_bound(nodes_, Bytes(key), {}, kNodeKey) - nodes_.begin();
    nodes_[at].own.push_back(value);
    for (; at > 0; at = nodes_[at].parent) nodes_[at].within.push_back(value);
    nodes_.front().within.push_back(value);
  }
}

void PrefixIndex::find(Bytes text, std::vector<const Values*>& found) const {
  // Every key that the text starts with is the last key not after it, or an ancestor of that.
  const Node* node = &*std::prev(std::ranges::upper_bound(nodes_, text, {}, kNodeKey));
  for (;; node = &nodes_[node->parent]) {
    if (!node->own.empty() && text.starts_with(node->key)) found.push_back(&node->own);
    if (node->key.empty()) return;
  }
}

void PrefixIndex::find_extensions(Bytes text, std::vector<const Values*>& found) const {
  const auto node = std::ranges::lower_bound(nodes_, text, {}, kNodeKey);
  if (node != nodes_.end() && node->key.starts_with(text)) found.push_back(&node->within);
}

}  // namespace culvert
