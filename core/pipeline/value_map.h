#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/pipeline/address_map.h"
#include "core/pipeline/message.h"
#include "core/pipeline/stream_owner.h"

namespace culvert {

// One spelling for each number, if this text is one.
std::optional<std::string> canonical_number(Bytes text);
bool is_canonical_integer(Bytes text);

// A table by the values that users write for one field. A number finds its entry by value, an address by the ranges
// that hold it, and all else by its bytes.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Field& field) : field_(&field), traits_(field.traits()), named_(traits_.names.size()) {
    if (traits_.is_client_ip) addresses_.emplace();
  }

  const Field& field() const { return *field_; }

  // Calls `change` on each entry that stands for this value, which is as Field::canonical() gives it.
  template <class Change>
  void update(const std::string& value, const Change& change) {
    if (addresses_) return addresses_->update(Cidr::parse(value), change);
    if (const auto name = std::ranges::find(traits_.names, value); name != traits_.names.end()) {
      std::optional<T>& entry = named_[name - traits_.names.begin()];
      return change(entry ? *entry : entry.emplace());
    }
    change(texts_[value]);
    if (const std::optional<std::string> number = canonical_number(value)) change(numbers_[*number]);
  }

  const T* find(const Message& message) const {
    if (addresses_) return find_client(message);
    if (traits_.is_costly && !message.has_got(*field_) && !may_have(message.bytes())) return nullptr;
    const FieldValue& value = message.get(*field_);
    if (!value) return nullptr;
    if (!traits_.names.empty()) {
      const std::optional<T>& entry = named_[value.ordinal];
      return entry ? &*entry : nullptr;
    }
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

  const T* find_client(const Message& message) const {
    const Endpoint client = message.owner() ? message.owner()->client().address : Endpoint();
    return client.known() ? addresses_->find(client.ip) : nullptr;
  }

  // A few searches cost less than getting a costly field, and most messages are not the ones that a step looks for.
  bool may_have(Bytes message) const {
    constexpr size_t kMostSearches = 3;
    if (texts_.size() > kMostSearches || !numbers_.empty()) return true;
    return std::ranges::any_of(texts_, [&](const auto& entry) { return field_->may_be(message, entry.first); });
  }

  const Field* field_;
  FieldTraits traits_;
  std::vector<std::optional<T>> named_;  // by ordinal
  std::optional<AddressMap<T>> addresses_;
  Table texts_;
  Table numbers_;
};

}  // namespace culvert
