#include "core/pipeline/message_key.h"

#include <array>

#include "core/pipeline/regex.h"

namespace culvert {
namespace {

// The first group of the first match, or else the whole of it.
class RegexField final : public Field {
 public:
  explicit RegexField(const std::string& pattern) : regex_(pattern) {}

  std::optional<Bytes> get(Bytes message, std::string& /*scratch*/) const override {
    std::array<Bytes, 2> storage;
    const std::span groups(storage.data(), regex_.groups() > 0 ? 2 : 1);
    return regex_.find(message, 0, groups) ? std::optional(groups.back()) : std::nullopt;
  }

 private:
  Regex regex_;
};

}  // namespace

std::unique_ptr<const Field> make_key_field(const MessageKeySpec& spec) {
  if (spec.regex) return std::make_unique<RegexField>(*spec.regex);
  return std::make_unique<BytesField>(spec.offset, spec.bytes);
}

}  // namespace culvert
