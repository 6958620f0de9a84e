#include <fmt/core.h>

#include <cctype>
#include <cstdlib>
#include <stdexcept>
#include <unordered_set>

#include "config/tree.h"

namespace culvert::config {
namespace {

bool is_variable_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !name.empty() && std::ranges::all_of(name, allowed);
}

// `reference` is NAME or NAME:-default.
std::string_view variable_value(std::string_view reference) {
  const size_t separator = reference.find(":-");
  const std::string name(reference.substr(0, separator));
  if (!is_variable_name(name) || reference.find("${") != std::string_view::npos) {
    throw std::invalid_argument(
        fmt::format("bad variable {}; write ${{NAME}}, ${{NAME:-default}}, or $${{ for a plain ${{", quote(reference)));
  }
  const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): nothing sets any while threads run
  if (separator != std::string_view::npos && (value == nullptr || *value == 0)) return reference.substr(separator + 2);
  if (value == nullptr) {
    throw std::invalid_argument(fmt::format("the variable {} is not set, and has no :-default", quote(name)));
  }
  return value;
}

class Expander {
 public:
  Expander(Tree& tree, Faults& faults) : faults_(faults), total_(tree.variable_bytes) {}

  void visit(Node& node) {
    for (const Entry& entry : node.entries) visit(*entry.node);
    if (node.kind != Node::Kind::scalar) return;
    if (!expanded_.contains(&node)) {
      if (node.text.find("${") == std::string::npos) return;
      expanded_.insert(&node);
      expand(node);
    }
    total_ += node.text.size();  // again for each alias
    check_total(node, 0);
  }

 private:
  void expand(Node& node) {
    try {
      node.text = substituted(node);
    } catch (const std::invalid_argument& error) {
      faults_.add(node.at, error.what());
      node.kind = Node::Kind::broken;
    }
  }

  std::string substituted(const Node& node) {
    std::string result;
    std::string_view rest = node.text;
    for (size_t start = 0; (start = rest.find("${")) != std::string_view::npos;) {
      result += rest.substr(0, start);
      if (start > 0 && rest[start - 1] == '$') {
        result += '{';
        rest.remove_prefix(start + 2);
        continue;
      }
      const size_t end = rest.find('}', start);
      if (end == std::string_view::npos) throw std::invalid_argument("${ is not closed; write $${ for a plain ${");
      result += variable_value(rest.substr(start + 2, end - start - 2));
      rest.remove_prefix(end + 1);
      check_total(node, result.size());
    }
    return result += rest;
  }

  void check_total(const Node& node, size_t pending) {
    if (total_ + pending <= kLargestExpansion) return;
    faults_.fail(node.at, fmt::format("variables expand past {} MiB", kLargestExpansion / kMiB));
  }

  Faults& faults_;
  std::unordered_set<const Node*> expanded_;  // an alias must not expand what a variable held
  size_t& total_;
};

}  // namespace

void expand_variables(Node& root, Tree& tree, Faults& faults) { Expander(tree, faults).visit(root); }

}  // namespace culvert::config
