#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "config/tree.h"

namespace culvert::config {

struct Context;

// A place in the tree, being read. Whatever fails records a fault and throws Reported.
class Value {
 public:
  Value(const Entry& entry, std::string_view name, Context& context)
      : entry_(&entry), node_(entry.node), name_(name), context_(&context) {}

  const Entry& entry() const { return *entry_; }
  std::string_view name() const { return name_; }  // its key, or that of the list that it is in
  Context& context() const { return *context_; }
  bool is(Node::Kind kind) const { return node_->kind == kind; }
  bool is_word(std::string_view word) const;
  std::optional<bool> flag() const;  // if it is a word for true or false
  // Whether it is a scalar with no quotes. For the few keys that give `true` and "true" different meanings.
  bool is_unquoted() const;
  Position position() const;
  const std::filesystem::path& folder() const;  // of the file that it stands in

  const std::string& text() const;
  std::vector<Value> items() const;
  std::vector<Value> members(std::string_view expected) const;
  Value as_empty_map() const;

  void warn(std::string_view cause) const;
  void report(std::string_view cause) const;
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  // Runs `work`, and says whether it went well. A std::invalid_argument from it is a fault of this value.
  bool attempt(const std::function<void()>& work) const;

 private:
  std::string labelled(std::string_view cause) const;

  const Entry* entry_;
  const Node* node_;
  std::string_view name_;
  Context* context_;
};

// Visits every value, even after a fault, and then throws Reported if there was one.
void read_each(const std::vector<Value>& values, const std::function<void(const Value&)>& read);

// A piece of JSON Schema. It is written out only on request: the whole would double the time to load a small file.
class Schema {
 public:
  using Writer = std::function<std::string()>;

  Schema(std::string text) : Schema(Writer([text = std::move(text)] { return text; })) {}
  Schema(const char* text) : Schema(std::string(text)) {}
  explicit Schema(Writer write) : write_(std::make_shared<const Writer>(std::move(write))) {}

  std::string text() const { return (*write_)(); }

 private:
  std::shared_ptr<const Writer> write_;
};

namespace schema {
Schema any_of(const Schema& first, const Schema& second);
Schema array_of(const Schema& item);
Schema map_of(const Schema& member);
Schema words(std::span<const std::string_view> allowed);
Schema shared(std::string_view name, const Schema& body);  // is written once, under $defs
Schema or_variable(const Schema& body);
}  // namespace schema

// How to read a value, and the same in JSON Schema, so that the two cannot drift apart.
template <class T>
struct Type {
  Schema schema;
  std::function<T(const Value&)> read;
};

// `type`, then `convert(result, value)`.
template <class T, class Convert>
auto then(Type<T> type, Convert convert) {
  return Type<std::invoke_result_t<Convert, T, const Value&>>{
      type.schema, [read = type.read, convert](const Value& value) { return convert(read(value), value); }};
}

template <class T>
Type<T> shared(std::string_view name, Type<T> type) {
  return {schema::shared(name, type.schema), type.read};
}

// A short form, and a long one that is a map.
template <class T>
Type<T> scalar_or_map(Type<T> scalar, Type<T> map) {
  return {schema::any_of(scalar.schema, map.schema),
          [short_form = scalar.read, long_form = map.read](const Value& value) {
            return value.is(Node::Kind::map) ? long_form(value) : short_form(value);
          }};
}

// Nothing for `word`, such as auto.
template <class T>
Type<std::optional<T>> or_word(std::string_view word, Type<T> type) {
  return {schema::any_of(schema::words({&word, 1}), type.schema), [word, read = type.read](const Value& value) {
            return value.is_word(word) ? std::nullopt : std::optional<T>(read(value));
          }};
}

enum class Empty : uint8_t { allowed, refused };

// A list, or one item by itself.
template <class T>
Type<std::vector<T>> list_of(Type<T> item, Empty empty = Empty::refused) {
  return {schema::any_of(schema::array_of(item.schema), item.schema), [read = item.read, empty](const Value& value) {
            const std::vector<Value> items = value.is(Node::Kind::list) ? value.items() : std::vector{value};
            if (items.empty() && empty == Empty::refused) value.fail("the list is empty");
            std::vector<T> result;
            result.reserve(items.size());
            read_each(items, [&](const Value& each) { result.push_back(read(each)); });
            return result;
          }};
}

// The index of the word, in any letter case.
size_t choose_word(const Value& value, std::span<const std::string_view> words);

template <class T>
Type<T> one_of(std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::vector<std::string_view> words;
  std::vector<T> meanings;
  for (const auto& [word, meaning] : choices) {
    words.push_back(word);
    meanings.push_back(meaning);
  }
  return {schema::or_variable(schema::words(words)),
          [words, meanings](const Value& value) -> T { return meanings[choose_word(value, words)]; }};
}

}  // namespace culvert::config
