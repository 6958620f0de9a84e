#pragma once

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>
#include <vector>

#include "core/protocol/protocol.h"

// Gives what a field does as text, so that a test is one comparison.
namespace culvert::probe {

inline std::string get(std::string_view field, Bytes message) {
  // A block of the exact size lets a sanitizer see a read past the end.
  const std::vector<char> block(message.begin(), message.end());
  FieldContext context{.scratch = "left over"};
  const FieldValue value = find_field(field)->get({block.data(), block.size()}, context);
  return value ? (value.type == FieldValue::Type::hl7 ? "hl7 " : "") + std::string(value.bytes) : "(missing)";
}

inline std::string set(std::string_view field, Bytes message, Bytes value,
                       FieldValue::Type type = FieldValue::Type::text) {
  std::string out;
  const SetResult result = find_field(field)->set(message, {value, type}, out);
  if (result == SetResult::done) return out;
  return result == SetResult::no_place ? "(no place)" : "(cannot carry)";
}

inline std::string canonical(std::string_view field, Bytes written) {
  try {
    return find_field(field)->canonical(written);
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

// The message with a few bytes changed, added or removed, and at times cut short.
inline std::string damaged(std::string message, Bytes alphabet, std::mt19937& random) {
  for (size_t edits = random() % 3; edits > 0; --edits) {
    const size_t at = random() % (message.size() + 1);
    const size_t removed = random() % 2;
    const size_t added = random() % 2;
    message.replace(at, removed, added, alphabet[random() % alphabet.size()]);
  }
  if (random() % 8 == 0) message.resize(random() % (message.size() + 1));
  return message;
}

// Whatever the message, a value that is set is read back, and the other fields keep theirs.
inline void expect_sets_to_hold(const std::vector<std::string>& messages,
                                const std::vector<std::pair<std::string, std::string>>& values, Bytes alphabet) {
  std::mt19937 random(1);
  for (size_t round = 0; round < 2000; ++round) {
    const std::string message = damaged(messages[round % messages.size()], alphabet, random);
    for (const auto& [field, value] : values) {
      const std::string changed = set(field, message, value);
      if (changed == "(no place)" || changed == "(cannot carry)") continue;
      for (const auto& other : values) {
        ASSERT_EQ(get(other.first, changed), other.first == field ? value : get(other.first, message))
            << field << " in " << testing::PrintToString(message);
      }
    }
  }
}

}  // namespace culvert::probe
