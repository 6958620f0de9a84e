#include "daemon/cli/try_command.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "core/base/buffer.h"
#include "core/base/host_name.h"
#include "core/base/text.h"
#include "core/connection/route.h"
#include "core/framing/length_hints.h"
#include "core/pipeline/pipeline.h"
#include "core/protocol/protocol.h"
#include "core/stats/close_reason.h"
#include "daemon/cli/trial_report.h"

namespace culvert {
namespace {

constexpr size_t kTrialRead = 256 * kKiB;
// After a bad frame, how much more input is looked at for a hint, and how long each read of it is waited for.
constexpr size_t kMostReadForHint = 64 * kMiB;
constexpr std::chrono::milliseconds kWaitForHint = 100ms;
constexpr Duration kMostTimeForHint = 1s;

const ListenerSpec& listener_to_try(const Spec& spec, const std::string& name) {
  constexpr size_t kMostNamed = 10;
  const auto found = std::ranges::find(spec.listeners, name, [](const auto& listener) { return listener->name; });
  if (found != spec.listeners.end()) return **found;
  std::string names;
  for (size_t index = 0; index < std::min(spec.listeners.size(), kMostNamed); ++index) {
    names += (index > 0 ? ", " : "") + printable(spec.listeners[index]->name);
  }
  throw std::runtime_error(fmt::format(R"(no listener is named "{}"; the file has {}{})", printable(name), names,
                                       spec.listeners.size() > kMostNamed ? " and more" : ""));
}

const RouteSpec& route_to_try(const ListenerSpec& listener, std::optional<size_t> number) {
  const size_t count = listener.routes.size();
  if (!number && listener.fallback) return *listener.fallback;
  if (!number && count == 1) return listener.routes.front();
  if (number && *number >= 1 && *number <= count) return listener.routes[*number - 1];
  const std::string name = printable(listener.name);
  if (count == 0) throw std::runtime_error(fmt::format(R"(listener "{}" has no routes; leave out --route)", name));
  throw std::runtime_error(
      fmt::format(R"(listener "{}" has routes: pick one with --route, from 1 to {})", name, count));
}

class TrialClient final : public StreamOwner {
 public:
  explicit TrialClient(const TryOptions& options)
      : listener_(options.listener), sni_(canonical_host_name(options.sni)), name_(options.client_name) {
    const std::optional<IpAddress> ip = IpAddress::parse(options.client);
    if (!ip)
      throw std::runtime_error(fmt::format(R"(--client takes an IP address, not "{}")", printable(options.client)));
    address_ = {*ip, kTrialPort};
  }

  ClientInfo client() const override { return {1, address_, listener_, sni_}; }
  std::string_view client_name() const override { return name_; }

 private:
  static constexpr uint16_t kTrialPort = 50000;

  std::string listener_;
  std::string sni_;
  std::string name_;
  Endpoint address_;
};

// Appends to `input`, and returns what it added: nothing at the end of the stream.
Bytes read_standard_input(Buffer& input) {
  char* const room = input.prepare(kTrialRead).data();
  ssize_t count = 0;
  do {
    count = ::read(STDIN_FILENO, room, kTrialRead);
  } while (count < 0 && errno == EINTR);
  if (count < 0) throw std::runtime_error("cannot read standard input: " + error_text(errno));
  input.commit(static_cast<size_t>(count));
  return {room, static_cast<size_t>(count)};
}

void write_standard_output(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw std::runtime_error("cannot write standard output: " + error_text(errno));
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

// Replies are given as servers send them, though an outlet that keeps ids translates them ahead of their pipeline.
PipelineSpec pipeline_to_try(const RouteSpec& route, Direction direction) {
  PipelineSpec pipeline = route.pipeline(direction);
  if (direction == Direction::request || !route.requests.encode) return pipeline;
  if (std::ranges::none_of(route.outlets, &OutletSpec::keeps_ids)) return pipeline;
  pipeline.encode = FramingSpec(*pipeline.output());
  pipeline.decode = route.requests.encode;
  return pipeline;
}

class Trial {
 public:
  Trial(const ListenerSpec& listener, const RouteSpec& route, Direction direction, const TryOptions& options)
      : pipeline_(pipeline_to_try(route, direction), pipeline_options(listener.connection, route, direction)),
        framing_(generic_form(pipeline_.spec().decode.value_or(FramingSpec{RawSpec{}}), direction)),
        hints_(framing_),
        client_(options),
        report_(route, direction, options) {}

  // Throws std::runtime_error at a bad frame, once all before it has been written.
  void run() {
    std::optional<BadFrame> bad = notify({StreamEvent::Kind::open});
    while (!has_ended_ && !bad) {
      read();
      bad = process();
    }
    const CloseReason reason = !bad                   ? end_reason_
                               : bad->is_script_error ? CloseReason::script_error
                                                      : CloseReason::bad_frame;
    if (pipeline_.has_events()) {
      const StreamEvent close{.kind = StreamEvent::Kind::close, .reason = name_of(reason)};
      const RunResult result = pipeline_.notify(close, {.now = now_, .owner = &client_}, state_, workspace_);
      if (!bad) bad = result.bad;
    }
    if (skipped_ > 0) fmt::print(stderr, "culvert: skipped {} bad frame{}\n", skipped_, skipped_ == 1 ? "" : "s");
    if (bad && bad->is_script_error) throw std::runtime_error("script error: " + bad->cause);
    if (bad)
      throw std::runtime_error(fmt::format("bad frame at byte offset {}: {}{}", bad->offset, bad->cause, hint()));
  }

 private:
  Bytes read() {
    const Bytes bytes = read_standard_input(input_);
    has_ended_ = bytes.empty();
    hints_.feed(bytes);
    return bytes;
  }

  RunInput input(Bytes bytes = {}) {
    return {.bytes = bytes,
            .end = has_ended_ ? InputEnd::clean : InputEnd::more,
            .now = now_,
            .owner = &client_,
            .observer = report_.needs_events() ? &report_ : nullptr};
  }

  // Returns whether the stream goes on.
  bool write(const RunResult& result) {
    write_standard_output(report_.needs_events() ? report_.take_output() : result.out.wire);
    skipped_ += result.skipped;
    if (result.end == ClientEnd::none) return !result.bad;
    has_ended_ = true;
    end_reason_ = CloseReason::close_step;
    if (!result.end_cause.empty()) fmt::print(stderr, "culvert: closed the client: {}\n", result.end_cause);
    return false;
  }

  std::optional<BadFrame> notify(const StreamEvent& event) {
    if (!pipeline_.has_events()) return std::nullopt;
    const RunResult result = pipeline_.notify(event, input(), state_, workspace_);
    write(result);
    return result.bad;
  }

  std::optional<BadFrame> process() {
    for (;;) {
      const RunResult result = pipeline_.run(input(input_.view()), state_, workspace_);
      const bool goes_on = write(result);
      input_.consume(result.consumed);
      if (!goes_on || !result.resume_at) return result.bad;
      if (state_.job) {
        state_.job->wait(Stopwatch::kSlice);
        continue;
      }
      // A timer can end the stream only behind the message that is held.
      for (TimePoint due; (due = state_.next_timer()) <= *result.resume_at;) {
        now_ = std::max(now_, due);
        notify({.kind = StreamEvent::Kind::timer, .is_paused = true});
      }
      now_ = *result.resume_at;
    }
  }

  // Other settings that fit the whole input, or else all from the bad frame on.
  std::string hint() {
    if (!is_decoders_fault()) return "";
    LengthHints from_here(framing_);
    from_here.feed(input_.view());
    const TimePoint deadline = Clock::now() + kMostTimeForHint;
    pollfd readable{.fd = STDIN_FILENO, .events = POLLIN};
    for (size_t extra = 0; !has_ended_ && extra < kMostReadForHint && Clock::now() < deadline; extra += input_.size()) {
      if (!hints_.has_candidates() && !from_here.has_candidates()) break;
      if (::poll(&readable, 1, static_cast<int>(kWaitForHint.count())) <= 0) break;
      input_.clear();
      from_here.feed(read());
    }
    if (const auto advice = hints_.fitting(has_ended_)) return "; the input would have fitted " + *advice;
    if (const auto advice = from_here.fitting(has_ended_)) return "; this frame would have fitted " + *advice;
    return "";
  }

  // A frame that was whole, but could not be encoded, says nothing against the length settings.
  bool is_decoders_fault() {
    if (!std::holds_alternative<LengthFieldSpec>(framing_.format)) return false;
    PipelineState state;
    return Pipeline({.decode = framing_}).run({.bytes = input_.view()}, state, workspace_).out.sizes.empty();
  }

  Pipeline pipeline_;
  FramingSpec framing_;
  LengthHints hints_;
  TrialClient client_;
  TrialReport report_;
  TimePoint now_{};  // jumps to the end of each wait
  Workspace workspace_{0, static_cast<uint64_t>(Clock::now().time_since_epoch().count())};
  PipelineState state_;
  Buffer input_;
  bool has_ended_ = false;
  CloseReason end_reason_ = CloseReason::closed;
  uint64_t skipped_ = 0;
};

}  // namespace

int try_pipeline(const Spec& spec, const TryOptions& options) {
  try {
    log::set_backend([](log::Level, std::string_view line) { fmt::print(stderr, "{}\n", line); });
    const ListenerSpec& listener = listener_to_try(spec, options.listener);
    const Direction direction = options.replies ? Direction::reply : Direction::request;
    const CpuClock::Ticker ticker;  // so that a message is refused as a worker would refuse it
    Trial(listener, route_to_try(listener, options.route), direction, options).run();
    return 0;
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "culvert: {}\n", error.what());
    return 1;
  }
}

}  // namespace culvert
