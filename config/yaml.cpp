#include <fmt/core.h>
#include <re2/re2.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <sstream>
#include <unordered_map>
#include <utility>

#include "config/tree.h"
#include "config/yaml_text.h"

namespace culvert::config {
namespace {

constexpr size_t kMostAliasedNodes = 1'000'000;
constexpr std::string_view kMergeKey = "<<";

struct PastLimit {
  Position at;
  std::string cause;
};

// Of a node, as if its aliases were written out.
struct Extent {
  size_t nodes = 1;
  size_t bytes = 0;
  size_t depth = 0;
};

Position position_in(uint32_t file, const YAML::Mark& mark) {
  return {static_cast<uint32_t>(std::max(mark.line, 0) + 1), static_cast<uint32_t>(std::max(mark.column, 0) + 1), file};
}

// Most maps have a few keys, all different, and no merge. That is quicker to see than to index them.
bool may_need_settling(std::span<const Entry> map) {
  constexpr size_t kFewKeys = 8;
  const auto is_special = [map](const Entry& entry) {
    return entry.key == kMergeKey || std::ranges::count(map, entry.key, &Entry::key) > 1;
  };
  return map.size() > kFewKeys || std::ranges::any_of(map, is_special);
}

// yaml-cpp's own tree accepts repeated keys, ignores merges and has no limits, so we build ours from its events.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view searchable_text, uint32_t file, Tree& tree, Faults& faults)
      : text_(searchable_text), file_(file), faults_(faults), tree_(tree) {}

  Entry build(const std::string& bytes) && {
    std::istringstream stream(bytes);
    YAML::Parser parser(stream);
    parser.HandleNextDocument(*this);
    parser.HandleNextDocument(*this);
    return root_;
  }

 private:
  struct Built {
    Node* node = nullptr;
    Extent extent{};
  };
  struct Open : Built {
    YAML::anchor_t anchor = 0;
    size_t first_entry = 0;  // in `entries_`
    bool has_key = false;    // the last entry of a map awaits its value
  };

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (root_.node == nullptr) return;
    if (!text_at(mark).starts_with("---")) throw YAML::ParserException(mark, "text after the end of the document");
    faults_.add(position_of(mark), "a second document starts here; the file must hold only one");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    finish({make(Node::Kind::null, mark, "?")}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Node* node = make(Node::Kind::scalar, mark, tag);
    node->text = value;
    const bool is_plain = tag == "?";
    node->is_unquoted = is_plain;
    const bool ends_like_a_line = value.empty() || value.ends_with(' ') || value.ends_with('\n');
    if (!is_plain && ends_like_a_line && is_unclosed(text_at(mark))) {
      faults_.fail(node->at, "this quote is never closed");
    }
    if (std::string mistake = mistake_in_scalar(value, is_plain, text_at(mark)); !mistake.empty()) {
      spoil(*node, std::move(mistake));
    }
    finish({node, {.bytes = value.size()}}, anchor);
    const bool is_key = !open_.empty() && open_.back().has_key;
    if (is_key && anchor == YAML::NullAnchor) tree_.nodes.pop_back();  // its entry has the text
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Position at = position_of(mark);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) faults_.fail(at, "this alias contains itself");
    const Extent extent = found->second.extent;
    tree_.aliased_nodes += extent.nodes;
    tree_.aliased_bytes += extent.bytes;
    if (tree_.aliased_nodes > kMostAliasedNodes) throw PastLimit{at, "aliases expand past a million nodes"};
    if (tree_.aliased_bytes > kLargestExpansion) {
      throw PastLimit{at, fmt::format("aliases expand past {} MiB", kLargestExpansion / kMiB)};
    }
    check_depth(at, extent.depth);
    attach(found->second, at);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(make(Node::Kind::list, mark, tag), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(make(Node::Kind::map, mark, tag), anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  Position position_of(const YAML::Mark& mark) const { return position_in(file_, mark); }

  std::string_view text_at(const YAML::Mark& mark) const {
    return text_.substr(std::min<size_t>(mark.pos, text_.size()));
  }

  Node* make(Node::Kind kind, const YAML::Mark& mark, const std::string& tag) {
    // "?" is no tag, and "!" that of a quoted scalar.
    if (tag != "?" && tag != "!" && tag != "tag:yaml.org,2002:str") {
      faults_.fail(position_of(mark), "YAML tags are not supported; a value that starts with ! needs quotes");
    }
    return &tree_.nodes.emplace_back(Node{.kind = kind, .at = position_of(mark)});
  }

  void spoil(Node& node, std::string cause) {
    faults_.add(node.at, std::move(cause));
    node.kind = Node::Kind::broken;
  }

  void check_depth(Position at, size_t added) const {
    if (open_.size() + added <= kDeepestNesting) return;
    throw PastLimit{at, fmt::format("nested deeper than {} levels", kDeepestNesting)};
  }

  void open(Node* node, YAML::anchor_t anchor) {
    check_depth(node->at, 1);
    open_.push_back({{node, {.depth = 1}}, anchor, entries_.size()});
  }

  void close() {
    const Open closed = open_.back();
    open_.pop_back();
    const auto first = entries_.begin() + static_cast<ptrdiff_t>(closed.first_entry);
    closed.node->entries.assign(std::make_move_iterator(first), std::make_move_iterator(entries_.end()));
    entries_.erase(first, entries_.end());
    if (closed.node->kind == Node::Kind::map && may_need_settling(closed.node->entries)) settle_keys(*closed.node);
    finish(closed, closed.anchor);
  }

  void finish(const Built& built, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = built;
    attach(built, built.node->at);
  }

  void attach(const Built& child, Position at) {
    if (open_.empty()) {
      if (root_.node == nullptr) root_ = {.at = at, .node = child.node};
      return;
    }
    Open& parent = open_.back();
    parent.extent.nodes += child.extent.nodes;
    parent.extent.bytes += child.extent.bytes;
    parent.extent.depth = std::max(parent.extent.depth, child.extent.depth + 1);
    if (parent.node->kind == Node::Kind::list) {
      entries_.push_back({.at = at, .node = child.node});
    } else if (std::exchange(parent.has_key, !parent.has_key)) {
      entries_.back().node = child.node;
    } else if (child.node->kind == Node::Kind::scalar || child.node->kind == Node::Kind::broken) {
      entries_.push_back({.key = child.node->text, .at = at});
    } else {
      fail_syntax(text_, at, "a key must be a word", faults_);
    }
  }

  // Refuses repeated keys, then adds the merged ones that the map does not have.
  void settle_keys(Node& map) {
    const std::vector<Entry> written = std::exchange(map.entries, {});
    std::unordered_map<std::string_view, Position> seen;
    const Entry* merge = nullptr;
    for (const Entry& entry : written) {
      if (const auto [first, fresh] = seen.emplace(entry.key, entry.at); !fresh) {
        faults_.add(entry.at,
                    fmt::format("repeated key {}; the first is on line {}", quote(entry.key), first->second.line));
      } else if (entry.key == kMergeKey) {
        merge = &entry;
      } else {
        map.entries.push_back(entry);
      }
    }
    if (merge == nullptr) return;
    const bool several = merge->node->kind == Node::Kind::list;
    for (const Entry& source : several ? std::span<const Entry>(merge->node->entries) : std::span(merge, 1)) {
      if (source.node->kind != Node::Kind::map) return spoil_merge(map, source.at);
      for (const Entry& entry : source.node->entries) {
        if (seen.emplace(entry.key, entry.at).second) map.entries.push_back(entry);
      }
    }
  }

  void spoil_merge(Node& map, Position at) {
    faults_.add(at, "<< merges a map or a list of maps, as in <<: *defaults");
    map.kind = Node::Kind::broken;
  }

  std::string_view text_;
  uint32_t file_;
  Faults& faults_;
  Tree& tree_;
  Entry root_;
  std::vector<Open> open_;
  std::vector<Entry> entries_;                         // of the open nodes, so that each allocates once, when it closes
  std::unordered_map<YAML::anchor_t, Built> anchors_;  // those that are complete
};

// YAML allows lines to end in CR alone, and tabs on a blank line or before a comment. yaml-cpp 0.7 does not.
std::string for_yaml_cpp(std::string bytes) {
  if (bytes.find('\n') == std::string::npos) std::ranges::replace(bytes, '\r', '\n');
  RE2::GlobalReplace(&bytes, RE2(R"((?m)^( *)\t[ \t]*(#|\r?$))", RE2::Latin1), R"(\1 \2)");
  return bytes;
}

}  // namespace

Tree parse_yaml(std::string_view bytes, Faults& faults) {
  Tree tree;
  tree.root = parse_yaml(bytes, 0, tree, faults);
  if (tree.root.node == nullptr) faults.fail({1, 1}, "the file is empty; it needs at least \"listeners\"");
  return tree;
}

Entry parse_yaml(std::string_view bytes, uint32_t file, Tree& tree, Faults& faults) {
  const Position start{1, 1, file};
  if (bytes.size() > kLargestFile) faults.fail(start, fmt::format("the file is over {} MiB", kLargestFile / kMiB));
  // yaml-cpp itself decodes UTF-8 and UTF-16, with a byte order mark or without, and takes CRLF for a line end.
  const std::string input = for_yaml_cpp(std::string(bytes));
  refuse_stray_carriage_return(input, file, faults);
  const std::string text = searchable(input);
  try {
    Entry root = TreeBuilder(text, file, tree, faults).build(input);
    if (root.node == nullptr || root.node->kind == Node::Kind::null) return {};
    std::erase_if(root.node->entries, [](const Entry& entry) { return entry.key.starts_with("x-"); });
    return root;
  } catch (const PastLimit& limit) {
    faults.fail(limit.at, limit.cause);
  } catch (const YAML::Exception& error) {
    fail_syntax(text, position_in(file, error.mark), error.msg, faults);
  }
}

}  // namespace culvert::config
