#include "config/value.h"

#include <fmt/format.h>

#include "config/context.h"
#include "core/base/text.h"

namespace culvert::config {
namespace {

const Node kEmptyMap{.kind = Node::Kind::map};

}  // namespace

bool Value::is_word(std::string_view word) const {
  if (word == "off" && is_word("false")) return true;  // as a tool that reads YAML 1.1 rewrites it
  return is(Node::Kind::scalar) && node_->text.size() == word.size() && lower(node_->text) == word;
}

std::optional<bool> Value::flag() const {
  if (is_word("true") || is_word("yes") || is_word("on")) return true;
  if (is_word("off") || is_word("no")) return false;
  return std::nullopt;
}

bool Value::is_unquoted() const {
  if (node_->is_unquoted) context_->unquoted.insert(node_);
  return node_->is_unquoted;
}

// A value that is missing, or goes on for lines, is best found by its key.
Position Value::position() const { return is(Node::Kind::scalar) ? node_->at : entry_->at; }

const std::filesystem::path& Value::folder() const { return context_->folders.at(position().file); }

const std::string& Value::text() const {
  if (is(Node::Kind::null) || node_ == &kEmptyMap) fail("the value is missing");
  if (is(Node::Kind::list)) fail("expected one value, not a list; text that starts with [ needs quotes");
  if (is(Node::Kind::map)) fail("expected one value, not a map; text that starts with { or holds \": \" needs quotes");
  if (!is(Node::Kind::scalar)) fail_expecting("a value");
  return node_->text;
}

std::vector<Value> Value::items() const {
  if (!is(Node::Kind::list)) fail_expecting("a list, with \"- \" before each item");
  std::vector<Value> result;
  result.reserve(node_->entries.size());
  for (const Entry& item : node_->entries) result.emplace_back(item, name_, *context_);
  return result;
}

std::vector<Value> Value::members(std::string_view expected) const {
  if (!is(Node::Kind::map)) fail_expecting(expected);
  std::vector<Value> result;
  result.reserve(node_->entries.size());
  for (const Entry& member : node_->entries) result.emplace_back(member, member.key, *context_);
  return result;
}

Value Value::as_empty_map() const {
  Value empty = *this;
  empty.node_ = &kEmptyMap;
  return empty;
}

std::string Value::labelled(std::string_view cause) const {
  constexpr size_t kLongestLabel = 80;
  const std::string label = name_.empty() ? "" : printable(name_.substr(0, kLongestLabel)) + ": ";
  return label + std::string(cause);
}

void Value::warn(std::string_view cause) const { context_->faults.warn(position(), labelled(cause)); }

void Value::report(std::string_view cause) const { context_->faults.add(position(), labelled(cause)); }

void Value::fail(std::string_view cause) const {
  report(cause);
  throw Reported{};
}

void Value::fail_expecting(std::string_view expected) const {
  if (is(Node::Kind::broken)) throw Reported{};
  if (is(Node::Kind::null)) fail(fmt::format("the value is missing; expected {}", expected));
  const std::string found = is(Node::Kind::scalar) ? quote(node_->text) : is(Node::Kind::list) ? "a list" : "a map";
  fail(fmt::format("expected {}, not {}", expected, found));
}

bool Value::attempt(const std::function<void()>& work) const {
  try {
    work();
    return true;
  } catch (const std::invalid_argument& error) {
    report(error.what());
    return false;
  } catch (const Reported&) {
    return false;
  }
}

void read_each(const std::vector<Value>& values, const std::function<void(const Value&)>& read) {
  bool sound = true;
  for (const Value& value : values) sound &= value.attempt([&] { read(value); });
  if (!sound) throw Reported{};
}

size_t choose_word(const Value& value, std::span<const std::string_view> words) {
  const auto found = std::ranges::find_if(words, [&](std::string_view word) { return value.is_word(word); });
  if (found == words.end()) value.fail_expecting(alternatives(words));
  return found - words.begin();
}

namespace schema {

Schema any_of(const Schema& first, const Schema& second) {
  return Schema([=] { return fmt::format(R"({{"anyOf":[{},{}]}})", first.text(), second.text()); });
}

Schema array_of(const Schema& item) {
  return Schema([=] { return fmt::format(R"({{"type":"array","items":{}}})", item.text()); });
}

Schema map_of(const Schema& member) {
  return Schema([=] { return fmt::format(R"({{"type":"object","additionalProperties":{}}})", member.text()); });
}

Schema words(std::span<const std::string_view> allowed) {
  // To a reader of YAML 1.1, `off` is a boolean.
  const bool has_off = std::ranges::find(allowed, "off") != allowed.end();
  return fmt::format(R"({{"enum":["{}"{}]}})", fmt::join(allowed, "\",\""), has_off ? ",false" : "");
}

Schema shared(std::string_view name, const Schema& body) {
  return Schema([=] { return fmt::format(R"({{"shared":"{}","as":{}}})", name, body.text()); });
}

Schema or_variable(const Schema& body) {
  static const Schema kVariable = shared("variable", R"({"type":"string","pattern":"\\$\\{"})");
  return any_of(body, kVariable);
}

}  // namespace schema
}  // namespace culvert::config
