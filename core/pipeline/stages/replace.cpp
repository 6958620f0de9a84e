#include "core/pipeline/stages/replace.h"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "core/base/cpu_clock.h"
#include "core/pipeline/job.h"
#include "core/pipeline/regex.h"
#include "core/pipeline/template.h"

namespace culvert {
namespace {

// A search starts again after each match, which for some patterns takes quadratic time.
class Substitution {
 public:
  enum class Outcome : uint8_t { unchanged, changed, too_long, stopped };

  Substitution(const std::string& regex, const std::string& with);

  // Calls `draft` for an empty string if there is a match, and `should_stop` between matches.
  template <class Draft, class Stop>
  Outcome apply(Bytes text, size_t max_length, const Draft& draft, const Stop& should_stop) const;
  bool may_take_long(Bytes text) const { return regex_.may_take_long(text); }
  Substitution isolated() const {
    Substitution copy = *this;
    copy.regex_ = regex_.isolated();
    return copy;
  }

 private:
  struct Part {
    std::string text{};
    std::optional<size_t> group{};  // follows the text
  };

  Regex regex_;
  std::vector<Part> parts_;
  size_t groups_used_ = 1;  // asking RE2 for fewer is faster
};

Substitution::Substitution(const std::string& regex, const std::string& with) : regex_(regex), parts_(1) {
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

template <class Draft, class Stop>
Substitution::Outcome Substitution::apply(Bytes text, size_t max_length, const Draft& draft,
                                          const Stop& should_stop) const {
  std::array<Bytes, Regex::kMostGroups> storage;
  const std::span groups(storage.data(), groups_used_);
  if (!regex_.find(text, 0, groups)) return Outcome::unchanged;

  std::string& result = draft();
  size_t copied = 0;  // the end of the last match
  size_t from = 0;
  do {
    if (should_stop()) return Outcome::stopped;
    const Bytes match = groups[0];
    const auto start = static_cast<size_t>(match.data() - text.data());
    // As in RE2 and sed, an empty match right after another match does not count.
    if (!match.empty() || start != copied || from == 0) {
      result += text.substr(copied, start - copied);
      for (const Part& part : parts_) {
        result += part.text;
        if (part.group) result += groups[*part.group];
        if (result.size() > max_length) return Outcome::too_long;
      }
      copied = start + match.size();
    }
    from = start + std::max<size_t>(match.size(), 1);
  } while (from <= text.size() && regex_.find(text, from, groups));
  result += text.substr(copied);
  return result.size() > max_length ? Outcome::too_long : Outcome::changed;
}

struct SubstitutionWork final : Job::Work {
  // Each search has a fixed cost, which the time for a byte would not cover where most bytes match.
  static constexpr Duration kTimeForMatch = 1us;
  static constexpr int kMatchesAtOnce = 4096;

  SubstitutionWork(Substitution its_substitution, size_t its_max_length)
      : substitution(std::move(its_substitution)), max_length(its_max_length) {}

  void prepare() override { substitution = substitution.isolated(); }

  void run(Bytes input) override {
    // The compiled copy goes back now, though this may be kept for long.
    const Substitution own = std::move(substitution);
    const auto draft = [this]() -> std::string& { return result; };
    size_t matches = 0;
    outcome = own.apply(input, max_length, draft, [&matches] {
      if (++matches % kMatchesAtOnce == 0) Job::extend(kMatchesAtOnce * kTimeForMatch);
      return Job::should_stop();
    });
  }

  Substitution substitution;
  size_t max_length;
  Substitution::Outcome outcome = Substitution::Outcome::stopped;
  std::string result;
};

// What a worker cannot do in one slice becomes a Job.
class Replace final : public Stage {
 public:
  explicit Replace(Substitution substitution) : substitution_(std::move(substitution)) {}

  Verdict process(Message& message, StageContext& context) override {
    if (context.job()) return finish_job(message, context);
    if (substitution_.may_take_long(message.bytes()) && CpuClock::is_running()) return start_job(message, context);
    const Stopwatch used;
    const Outcome outcome = substitution_.apply(
        message.bytes(), context.max_length(), [&message]() -> std::string& { return message.draft(); },
        [&used] { return used.is_slice_over(); });
    return outcome == Outcome::stopped ? start_job(message, context) : conclude(outcome, message);
  }

 private:
  using Outcome = Substitution::Outcome;

  static Verdict conclude(Outcome outcome, Message& message) {
    if (outcome == Outcome::changed) message.commit();
    return outcome == Outcome::too_long ? Verdict::too_long() : Verdict::pass();
  }

  [[gnu::noinline]] Verdict start_job(Message& message, StageContext& context) const {
    auto work = std::make_unique<SubstitutionWork>(substitution_, context.max_length());
    context.job() = std::make_unique<Job>(std::move(work), message.bytes(), Job::time_for(message.bytes()));
    if (context.job()->wait(Job::kShortWait) >= Job::State::done) return finish_job(message, context);
    context.job()->lower_priority();
    return Verdict::hold(context.now());
  }

  [[gnu::noinline]] static Verdict finish_job(Message& message, StageContext& context) {
    const std::unique_ptr<Job> job = std::move(context.job());
    if (job->wait({}) != Job::State::done) {
      return context.refuse_message(fmt::format("took more than {} ms of CPU to replace in a message of {} bytes",
                                                job->limit() / 1ms, message.bytes().size()));
    }
    auto& work = job->result<SubstitutionWork>();
    message.draft().swap(work.result);
    return conclude(work.outcome, message);
  }

  Substitution substitution_;
};

}  // namespace

StageFactory compile(const ReplaceSpec& spec, const StageEnvironment& /*environment*/) {
  return copies_of(Replace(Substitution(spec.regex, spec.with)));
}

}  // namespace culvert
