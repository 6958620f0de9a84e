#include "core/pipeline/regex.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <stdexcept>
#include <thread>

#include "core/base/text.h"

namespace culvert {
namespace {

// RE2 2022-06 factors a common start out of alternatives, forgets that it is Latin-1, and skips ahead to its UTF-8
// form: \xffa|\xffb then matches nothing. One more alternative, which never matches, leaves it no start to skip to.
bool may_factor_high_bytes(const std::string& pattern) {
  static const RE2 kHighByte(R"([\x80-\xff]|\\[x23pP])", RE2::Latin1);
  return pattern.find('|') != std::string::npos && RE2::PartialMatch(pattern, kHighByte);
}
constexpr const char* kVainAlternative = R"([^\x00-\xff]|)";

// Debian 13's RE2 takes Abseil's own string_view, to which the standard one does not convert.
re2::StringPiece as_piece(Bytes text) { return {text.data(), text.size()}; }

}  // namespace

// Each search takes a reader lock inside RE2, whose cache line would travel between workers with every message. So a
// thread compiles its own copy when it first needs one. Threads share only if they outnumber the CPUs.
class Regex::Copies {
 public:
  explicit Copies(const std::string& pattern) : copies_(count()) { copies_[0] = compile(pattern).release(); }
  ~Copies() {
    for (const auto& copy : copies_) delete copy.load();
  }

  const RE2& first() const { return *copies_[0]; }

  const RE2& own() {
    static std::atomic<size_t> threads;
    static thread_local const size_t kIndex = threads++ % count();
    const RE2* copy = copies_[kIndex];
    if (copy != nullptr) return *copy;
    std::unique_ptr<const RE2> fresh = compile(first().pattern());
    return copies_[kIndex].compare_exchange_strong(copy, fresh.get()) ? *fresh.release() : *copy;
  }

 private:
  static size_t count() {
    static const size_t kCpus = std::max(std::thread::hardware_concurrency(), 1U);
    return kCpus;
  }

  static std::unique_ptr<const RE2> compile(const std::string& pattern) {
    RE2::Options options;
    options.set_encoding(RE2::Options::EncodingLatin1);  // one byte is one character, so any payload can match
    options.set_log_errors(false);
    return std::make_unique<const RE2>(pattern, options);
  }

  std::vector<std::atomic<const RE2*>> copies_;
};

Regex::Regex(const std::string& pattern) : compiled_(std::make_shared<Copies>(pattern)) {
  if (!compiled_->first().ok()) throw std::invalid_argument("bad regex: " + printable(compiled_->first().error()));
  if (may_factor_high_bytes(pattern)) compiled_ = std::make_shared<Copies>(kVainAlternative + pattern);
  starts_ = literal_starts(pattern);
  if (std::optional<ByteRuns> runs = ByteRuns::of(pattern)) runs_ = std::make_shared<ByteRuns>(std::move(*runs));
}

size_t Regex::groups() const { return static_cast<size_t>(compiled_->first().NumberOfCapturingGroups()); }

bool Regex::found_in(Bytes text) const {
  if (runs_) return runs_->match(text, {});
  size_t first = starts_.empty() ? 0 : Bytes::npos;
  for (const LiteralStart& start : starts_) {
    const size_t at = start.find_in(text, 0);
    if (at != Bytes::npos && start.is_whole_match) return true;
    first = std::min(first, at);
  }
  return first != Bytes::npos &&
         compiled_->own().Match(as_piece(text), first, text.size(), RE2::UNANCHORED, nullptr, 0);
}

size_t Regex::first_candidate(Bytes text, size_t from) const {
  // Searching to the end for an absent alternative after each match of another would take quadratic time.
  if (starts_.empty() || (starts_.size() > 1 && from > 0)) return from;
  size_t first = Bytes::npos;
  for (const LiteralStart& start : starts_) first = std::min(first, start.find_in(text, from));
  return first;
}

bool Regex::find(Bytes text, size_t from, std::span<Bytes> groups) const {
  if (runs_) return from == 0 && runs_->match(text, groups);
  const size_t at = first_candidate(text, from);
  if (at == Bytes::npos) return false;
  if (starts_.size() == 1 && starts_[0].is_whole_match && groups.size() == 1) {
    groups[0] = text.substr(at, starts_[0].text.size());
    return true;
  }
  std::array<re2::StringPiece, kMostGroups> found;
  if (!compiled_->own().Match(as_piece(text), at, text.size(), RE2::UNANCHORED, found.data(),
                              static_cast<int>(groups.size()))) {
    return false;
  }
  for (size_t group = 0; group < groups.size(); ++group) groups[group] = {found[group].data(), found[group].size()};
  return true;
}

}  // namespace culvert
