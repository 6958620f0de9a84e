#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <string>

#include "core/base/hash.h"
#include "core/protocol/field.h"

namespace culvert {

// One spelling for each number, if this text is one.
std::optional<std::string> canonical_number(Bytes text);
bool is_canonical_integer(Bytes text);

// A table by the values that users write. A field that is a number finds its entry by value, and any other by its
// bytes.
template <class T>
class ValueMap {
 public:
  // Calls `change` on each entry that stands for this value.
  template <class Change>
  void update(const std::string& value, const Change& change) {
    change(texts_[value]);
    if (const std::optional<std::string> number = canonical_number(value)) change(numbers_[*number]);
  }

  // Whether the field may have any of the values. A few searches cost less than getting a costly field, and most
  // messages are not the ones that a step looks for.
  bool may_have(const Field& field, Bytes message) const {
    constexpr size_t kMostSearches = 3;
    if (texts_.size() > kMostSearches || !numbers_.empty()) return true;
    return std::ranges::any_of(texts_, [&](const auto& entry) { return field.may_be(message, entry.first); });
  }

  const T* find(const FieldValue& value) const {
    if (!value) return nullptr;
    if (value.type != FieldValue::Type::number) return find_in(texts_, value.bytes);
    if (is_canonical_integer(value.bytes)) return find_in(numbers_, value.bytes);
    return find_in(numbers_, canonical_number(value.bytes).value_or(""));
  }

 private:
  using Table = boost::unordered_flat_map<std::string, T, BytesHash, std::equal_to<>>;

  static const T* find_in(const Table& table, Bytes key) {
    const auto found = table.find(key);
    return found == table.end() ? nullptr : &found->second;
  }

  Table texts_;
  Table numbers_;
};

}  // namespace culvert
