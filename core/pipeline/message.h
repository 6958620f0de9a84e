#pragma once

#include <array>
#include <string>

#include "core/base/hash.h"
#include "core/pipeline/message_budget.h"
#include "core/pipeline/variables.h"
#include "core/protocol/field.h"

namespace culvert {

// The message that a pipeline has in hand, without its framing. It is a borrowed view, and must not be kept. One that
// no stage changes is never copied.
class Message {
 public:
  // Reused from one message to the next.
  struct Memory {
    size_t capacity() const {
      return drafts[0].capacity() + drafts[1].capacity() + fields.scratch.capacity() + fields.variables.capacity();
    }

    RandomSource random{};
    std::array<std::string, 2> drafts{};
    FieldContext fields{};
  };

  Message(Bytes bytes, Memory& memory, const StreamOwner* owner = nullptr) : bytes_(bytes), memory_(memory) {
    memory.fields.owner = owner;
  }

  Bytes bytes() const { return bytes_; }
  const Bytes* bytes_address() const { return &bytes_; }

  // Makes the message a part of itself, or any bytes that last as long as the stage.
  void assign(Bytes bytes) {
    bytes_ = bytes;
    last_field_ = nullptr;
  }

  // An empty string in which to build a new message, while bytes() stays as it is. commit() makes that the message.
  std::string& draft() {
    memory_.drafts[next_draft_].clear();
    return memory_.drafts[next_draft_];
  }
  void commit() {
    assign(memory_.drafts[next_draft_]);
    next_draft_ ^= 1;
  }

  // The value lasts until another field is asked for, or the message changes. Asking again costs nothing.
  const FieldValue& get(const Field& field) const {
    if (&field == last_field_) return last_value_;
    prepare_for(field);
    // Made in place, since copying what was only just stored stalls the processor.
    new (&last_value_) FieldValue(field.get(bytes_, memory_.fields));
    last_field_ = &field;
    return last_value_;
  }
  bool has_got(const Field& field) const { return &field == last_field_; }

  // Throws OverBudget if the message is large, and work on this field would have to wait or has no time left.
  void prepare_for(const Field& field) const {
    if (bytes_.size() <= kLarge) return;
    MessageBudget::check(bytes_.size());
    MessageBudget::reserve(field, bytes_);
  }

  // It changes nothing unless it is done.
  SetResult set(const Field& field, FieldValue value) {
    const SetResult result = field.set(bytes_, value, draft());
    if (result == SetResult::done) commit();
    return result;
  }

  // Gives it a field that is no part of its bytes.
  void set_variable(Bytes name, FieldValue value) {
    culvert::set_variable(memory_.fields.variables, name, value);
    last_field_ = nullptr;
  }
  Bytes variables() const { return memory_.fields.variables; }

  const StreamOwner* owner() const { return memory_.fields.owner; }
  RandomSource& random() const { return memory_.random; }

 private:
  static constexpr size_t kLarge = 64 * kKiB;

  Bytes bytes_;
  Memory& memory_;
  size_t next_draft_ = 0;
  mutable const Field* last_field_ = nullptr;
  mutable FieldValue last_value_;
};

}  // namespace culvert
