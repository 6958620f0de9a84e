#include "core/pipeline/stages/replace.h"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "core/pipeline/regex.h"
#include "core/pipeline/template.h"

namespace culvert {
namespace {

class Replace final : public Stage {
 public:
  Replace(const std::string& regex, const std::string& with);
  Verdict process(Message& message, StageContext& context) override;

 private:
  struct Part {
    std::string text{};
    std::optional<size_t> group{};  // follows the text
  };

  Regex regex_;
  std::vector<Part> parts_;
  size_t groups_used_ = 1;  // asking RE2 for fewer is faster
};

Replace::Replace(const std::string& regex, const std::string& with) : regex_(regex), parts_(1) {
  for (size_t at = 0; at < with.size(); ++at) {
    if (const std::optional<char> byte = escaped_byte(Bytes(with).substr(at))) {
      parts_.back().text += *byte;
      at += 3;
      continue;
    }
    if (with[at] != '\\' || with[++at] == '\\') {
      parts_.back().text += with[at];
      continue;
    }
    if (with[at] < '0' || with[at] > '9') {
      throw std::invalid_argument(R"(in "with", a backslash must be followed by a digit, xNN or another backslash)");
    }
    const auto group = static_cast<size_t>(with[at] - '0');
    if (group > regex_.groups()) {
      throw std::invalid_argument(
          fmt::format(R"("with" names group {}, but the regex has {})", group, regex_.groups()));
    }
    groups_used_ = std::max(groups_used_, group + 1);
    parts_.back().group = group;
    parts_.emplace_back();
  }
}

Verdict Replace::process(Message& message, StageContext& context) {
  const Bytes text = message.bytes();
  std::array<Bytes, Regex::kMostGroups> storage;
  const std::span groups(storage.data(), groups_used_);
  if (!regex_.find(text, 0, groups)) return Verdict::pass();

  std::string& result = message.draft();
  const size_t max_length = context.max_length();
  size_t copied = 0;  // the end of the last match
  size_t from = 0;
  do {
    const Bytes match = groups[0];
    const auto start = static_cast<size_t>(match.data() - text.data());
    // As in RE2 and sed, an empty match right after another match does not count.
    if (!match.empty() || start != copied || from == 0) {
      result += text.substr(copied, start - copied);
      for (const Part& part : parts_) {
        result += part.text;
        if (part.group) result += groups[*part.group];
        if (result.size() > max_length) return Verdict::too_long();
      }
      copied = start + match.size();
    }
    from = start + std::max<size_t>(match.size(), 1);
  } while (from <= text.size() && regex_.find(text, from, groups));
  result += text.substr(copied);
  if (result.size() > max_length) return Verdict::too_long();
  message.commit();
  return Verdict::pass();
}

}  // namespace

StageFactory compile(const ReplaceSpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Replace(spec.regex, spec.with));
}

}  // namespace culvert
