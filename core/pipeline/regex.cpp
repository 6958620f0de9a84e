#include "core/pipeline/regex.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "core/base/text.h"
#include "core/pipeline/job.h"
#include "core/pipeline/message_budget.h"

namespace culvert {
namespace {

// RE2 2022-06 factors a common start out of alternatives, forgets that it is Latin-1, and skips ahead to its UTF-8
// form: \xffa|\xffb then matches nothing. One more alternative, which never matches, leaves it no start to skip to.
bool may_factor_high_bytes(const std::string& pattern) {
  static const RE2 kHighByte(R"([\x80-\xff]|\\[x23pP])", RE2::Latin1);
  return pattern.find('|') != std::string::npos && RE2::PartialMatch(pattern, kHighByte);
}
constexpr const char* kVainAlternative = R"([^\x00-\xff]|)";

// At its slowest, RE2 takes some 10 ns for each byte of the text and each instruction of the pattern.
size_t longest_quick_text(const RE2& regex) {
  constexpr size_t kQuickSteps = 2'000'000;
  return std::max(kQuickSteps / static_cast<size_t>(std::max(regex.ProgramSize(), 1)), Regex::kAlwaysQuick);
}

// Debian 13's RE2 takes Abseil's own string_view, to which the standard one does not convert.
re2::StringPiece as_piece(Bytes text) { return {text.data(), text.size()}; }

bool report_match(const LongSearches::Match& match, Bytes text, std::span<Bytes> groups) {
  if (!match) return false;
  std::ranges::transform(*match, groups.begin(), [text](const std::optional<LongSearches::Range>& group) {
    return group ? text.substr(group->offset, group->size) : Bytes();
  });
  return true;
}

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

  std::unique_ptr<const RE2> lend() {
    std::unique_lock lock(mutex_);
    if (spares_.empty()) {
      lock.unlock();
      return compile(first().pattern());
    }
    std::unique_ptr<const RE2> spare = std::move(spares_.back());
    spares_.pop_back();
    return spare;
  }

  void take_back(std::unique_ptr<const RE2> lent) {
    const std::lock_guard lock(mutex_);
    spares_.push_back(std::move(lent));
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
  std::mutex mutex_;
  std::vector<std::unique_ptr<const RE2>> spares_;  // for jobs
};

Regex::Regex(const std::string& pattern) : compiled_(std::make_shared<Copies>(pattern)) {
  if (!compiled_->first().ok()) throw std::invalid_argument("bad regex: " + printable(compiled_->first().error()));
  if (may_factor_high_bytes(pattern)) compiled_ = std::make_shared<Copies>(kVainAlternative + pattern);
  longest_quick_text_ = longest_quick_text(compiled_->first());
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
  return first != Bytes::npos && search(text, first, {});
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
  return search(text, at, groups);
}

bool Regex::search(Bytes text, size_t from, std::span<Bytes> groups) const {
  if (text.size() - from > longest_quick_text_ && MessageBudget::is_in_force())
    return search_as_job(text, from, groups);
  const RE2& engine = isolated_ ? *isolated_ : compiled_->own();
  if (groups.empty()) return engine.Match(as_piece(text), from, text.size(), RE2::UNANCHORED, nullptr, 0);
  std::array<re2::StringPiece, kMostGroups> found;
  if (!engine.Match(as_piece(text), from, text.size(), RE2::UNANCHORED, found.data(),
                    static_cast<int>(groups.size()))) {
    return false;
  }
  for (size_t group = 0; group < groups.size(); ++group) groups[group] = {found[group].data(), found[group].size()};
  return true;
}

Regex Regex::isolated() const {
  Regex copy = *this;
  copy.isolated_ = {compiled_->lend().release(),
                    [copies = compiled_](const RE2* lent) { copies->take_back(std::unique_ptr<const RE2>(lent)); }};
  return copy;
}

class Regex::Search final : public Job::Work {
 public:
  Search(Regex regex, size_t from, size_t groups) : regex_(std::move(regex)), from_(from), groups_(groups) {}

  void prepare() override { regex_ = regex_.isolated(); }

  void run(Bytes input) override {
    std::vector<Bytes> groups(groups_);
    // The compiled copy goes back now, though this may be kept for long.
    const Regex regex = std::move(regex_);
    if (!regex.search(input, from_, groups)) return;
    match_.emplace(groups_);
    for (size_t index = 0; index < groups_; ++index) {
      const Bytes group = groups[index];
      if (group.data()) (*match_)[index] = {static_cast<size_t>(group.data() - input.data()), group.size()};
    }
  }

  const LongSearches::Match& match() const { return match_; }

 private:
  Regex regex_;
  size_t from_;
  size_t groups_;
  LongSearches::Match match_;
};

[[gnu::noinline]] bool Regex::search_as_job(Bytes text, size_t from, std::span<Bytes> groups) const {
  const std::optional<LongSearches::Range> range = MessageBudget::range_in_message(text);
  if (!range) return search_urgently(text, from, groups);
  std::vector<LongSearches::Entry>& entries = MessageBudget::searches().entries;
  const LongSearches::Question question{compiled_, *range, from, groups.size()};
  auto entry = std::ranges::find(entries, question, &LongSearches::Entry::question);
  if (entry == entries.end()) {
    auto job = std::make_unique<Job>(std::make_unique<Search>(*this, from, groups.size()), text, Job::time_for(text));
    entry = entries.insert(entry, {question, std::move(job)});
    if (MessageBudget::is_slice_over()) MessageBudget::retry();
    entry->job->wait(Job::kShortWait);
  }
  if (entry->job) {
    const Job::State state = entry->job->wait({});
    if (state < Job::State::done) MessageBudget::retry();
    if (state == Job::State::overrun) MessageBudget::refuse(text.size(), Job::time_for(text));
    entry->match = entry->job->result<Search>().match();
    entry->job.reset();
  }
  return report_match(entry->match, text, groups);
}

// The worker waits, since its caller cannot go on later. But unlike a search of its own, it can leave this one.
bool Regex::search_urgently(Bytes text, size_t from, std::span<Bytes> groups) const {
  MessageBudget::check(text.size());
  const Duration limit = MessageBudget::left();
  Job job(std::make_unique<Search>(*this, from, groups.size()), text, limit, Job::Priority::urgent);
  Job::State state = job.wait(limit);
  while (state == Job::State::running) state = job.wait(Stopwatch::kSlice / 2);
  if (state == Job::State::queued) MessageBudget::retry();
  if (state == Job::State::overrun) MessageBudget::refuse(text.size(), MessageBudget::kLimit);
  return report_match(job.result<Search>().match(), text, groups);
}

}  // namespace culvert
