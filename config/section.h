#pragma once

#include "config/scalars.h"
#include "config/value.h"

// Maps with known keys. A table of Key rows gives the reader, the hint for a misspelt key and the JSON Schema.
namespace culvert::config {

enum class Need : uint8_t { optional, required };

struct KeyInfo {
  std::string_view name;
  Schema schema;
  std::string_view description;
  Need need = Need::optional;
};

// A key whose value goes to a member of `Draft`, or of a base of it.
template <class Draft>
struct Key : KeyInfo {
  template <class Member, class T>
  Key(std::string_view key, Member member, Type<T> type, std::string_view about, Need needed = Need::optional)
      : KeyInfo{key, type.schema, about, needed},
        store([member, read = type.read](Draft& draft, const Value& value) { draft.*member = read(value); }) {}

  std::function<void(Draft&, const Value&)> store;
};

// The keys that one map has. Constructing it reports those that are unknown or missing.
class Fields {
 public:
  Fields(const Value& map, std::span<const KeyInfo> keys);

  const Value& map() const { return map_; }
  bool has(std::string_view key) const;    // even if misspelt or wrong
  bool sound(std::string_view key) const;  // absent, or read with no fault
  bool sound() const { return sound_; }
  const Value& at(std::string_view key) const;  // the map itself, if it has no such value

  // Reports a fault, and lets the caller go on to find more.
  void refuse(std::string_view key, std::string_view cause);
  void attempt(std::string_view key, const std::function<void()>& work);

  void read(const std::function<void(size_t index, const Value&)>& store);  // in the table's order

 private:
  struct Field {
    std::optional<Value> value{};
    bool faulty = false;
  };

  size_t index_of(std::string_view key) const;
  void refuse_unknown(const Value& member);

  Value map_;
  std::vector<std::string_view> names_;
  std::vector<Field> fields_;
  bool sound_ = true;
};

namespace schema {
Schema object(const std::vector<KeyInfo>& keys);
}

// Readers nest, and each level would otherwise copy all that is under it.
template <class T>
std::shared_ptr<const T> held_once(T readers) {
  return std::make_shared<const T>(std::move(readers));
}

// `finish` checks what involves several keys. It runs even after a fault, to find all that it can.
template <class Draft>
Type<Draft> section(std::vector<Key<Draft>> keys, std::function<void(Draft&, Fields&)> finish = {}) {
  std::vector<KeyInfo> infos(keys.begin(), keys.end());
  std::vector<decltype(Key<Draft>::store)> stores;
  stores.reserve(keys.size());
  for (Key<Draft>& key : keys) stores.push_back(std::move(key.store));
  return {schema::object(infos), [infos, stores = held_once(std::move(stores)), finish](const Value& value) {
            Draft draft{};
            Fields fields(value, infos);
            fields.read([&](size_t index, const Value& member) { (*stores)[index](draft, member); });
            if (finish) finish(draft, fields);
            if (!fields.sound()) throw Reported{};
            return draft;
          }};
}

// A section that may also be `true`, for its defaults, or `false`.
template <class T>
Type<std::optional<T>> switchable(Type<T> type) {
  return {schema::any_of(boolean().schema, type.schema), [read = type.read](const Value& value) -> std::optional<T> {
            if (value.flag() == false) return std::nullopt;
            return read(value.flag() == true ? value.as_empty_map() : value);
          }};
}

// One of several things, written NAME or {NAME: options}.
template <class T>
struct Variant {
  std::string_view name;
  Type<T> options;
  std::string_view description;
};

// Which it is, and its options: an empty map if it has none. A key named `beside` is passed over.
std::pair<size_t, Value> choose_variant(const Value& value, std::string_view noun,
                                        std::span<const std::string_view> names, std::string_view beside);

namespace schema {
Schema variants(const std::vector<KeyInfo>& choices, const std::optional<KeyInfo>& beside);
}

// `beside` is one more key that any of them may have, and that the caller reads.
template <class T>
Type<T> variant_of(std::string_view noun, const std::vector<Variant<T>>& variants,
                   const std::optional<KeyInfo>& beside = {}) {
  std::vector<KeyInfo> infos;
  std::vector<std::string_view> names;
  std::vector<decltype(Type<T>::read)> readers;
  for (const Variant<T>& variant : variants) {
    infos.push_back({variant.name, variant.options.schema, variant.description});
    names.push_back(variant.name);
    readers.push_back(variant.options.read);
  }
  return {schema::variants(infos, beside), [noun, names, other = beside ? beside->name : "",
                                            readers = held_once(std::move(readers))](const Value& value) {
            const std::pair<size_t, Value> chosen = choose_variant(value, noun, names, other);
            std::optional<T> result;
            read_each({chosen.second}, [&](const Value& options) { result = (*readers)[chosen.first](options); });
            return *std::move(result);
          }};
}

// The message for a word that is not one of those known, with a suggestion.
std::string unknown(std::string_view noun, std::string_view word, std::span<const std::string_view> known);

}  // namespace culvert::config
