#include "config/pipelines.h"

#include <fmt/core.h>

#include "config/context.h"
#include "config/json.h"
#include "config/outlets.h"
#include "config/safety.h"
#include "config/stages.h"
#include "core/pipeline/default_replies.h"

namespace culvert::config {
namespace {

struct Step {
  enum class Kind : uint8_t { decode, stage, destination, encode };

  Kind kind;
  Value value;
  FramingSpec framing{};
  CheckedStage stage{};
  std::optional<Target> mirror{};
  std::optional<Forward> forward{};
};

Step decode_step(FramingSpec framing, const Value& value) {
  if (std::holds_alternative<RawSpec>(framing.format)) value.fail("raw is for encode only: it does not end a message");
  return {Step::Kind::decode, value, std::move(framing)};
}

Step encode_step(FramingSpec framing, const Value& value) { return {Step::Kind::encode, value, std::move(framing)}; }

Step stage_step(CheckedStage stage, const Value& value) {
  return {.kind = Step::Kind::stage, .value = value, .stage = std::move(stage)};
}

Step mirror_step(Target to, const Value& value) {
  return {.kind = Step::Kind::stage, .value = value, .stage = {CopySpec(), false}, .mirror = std::move(to)};
}

Step forward_step(Forward options, const Value& value) {
  return {.kind = Step::Kind::destination, .value = value, .forward = std::move(options)};
}

Step echo_step(std::monostate /*options*/, const Value& value) { return {Step::Kind::destination, value}; }

Type<Step> step() {
  const Type<FramingSpec> framings = framing();
  std::vector<Variant<Step>> variants{
      {"decode", then(framings, decode_step), "Cuts the stream into messages."},
      {"forward", then(forward(), forward_step), "Sends to an upstream."},
      {"echo", then(section<std::monostate>({}), echo_step), "Sends each message, or byte, back to the client."},
      {"encode", then(framings, encode_step), "The framing that messages leave in. Default: the one they came in."},
  };
  for (const Variant<CheckedStage>& stage : stages()) {
    variants.push_back({stage.name, then(stage.options, stage_step), stage.description});
  }
  variants.push_back(
      {"mirror", then(mirror(), mirror_step), "Sends a copy to another upstream, and discards its replies."});
  return shared("step", variant_of("step", variants));
}

bool needs_messages(const Step& step) {
  if (step.kind == Step::Kind::stage) return step.stage.needs_messages;
  return step.kind == Step::Kind::encode || (step.forward && step.forward->mode != Mode::connection);
}

void append(Steps& steps, const Step& step) {
  PipelineSpec& spec = steps.spec;
  switch (step.kind) {
    case Step::Kind::decode:
      if (spec.decode) step.value.fail("a pipeline has only one decode");
      if (!spec.stages.empty() || steps.destination || spec.encode) step.value.fail("must be the first step");
      spec.decode = step.framing;
      break;
    case Step::Kind::stage:
      if (steps.destination || spec.encode) step.value.fail("a stage must come before forward, echo and encode");
      if (step.mirror) steps.mirrors.push_back({spec.stages.size(), *step.mirror, step.value});
      spec.stages.push_back(step.stage.spec);
      break;
    case Step::Kind::destination:
      if (steps.destination) step.value.fail("a pipeline has only one forward or echo; to send a copy, use mirror");
      steps.destination = step.value;
      steps.forward = step.forward;
      break;
    case Step::Kind::encode:
      if (spec.encode) step.value.fail("a pipeline has only one encode");
      spec.encode = step.framing;
      steps.encoder = step.value;
      break;
  }
}

Steps read_steps(const Value& list, const std::function<Step(const Value&)>& read) {
  Steps steps;
  std::optional<Value> first_on_messages;
  read_each(list.items(), [&](const Value& item) {
    const Step next = read(item);
    append(steps, next);
    if (!first_on_messages && needs_messages(next)) first_on_messages = next.value;
  });
  if (first_on_messages && !steps.spec.decode) {
    first_on_messages->fail("this works on messages, so the pipeline must start with decode, as in \"- decode: line\"");
  }
  return steps;
}

Type<Steps> steps() {
  const Type<Step> one = step();
  return {schema::array_of(one.schema), [read = one.read](const Value& list) { return read_steps(list, read); }};
}

// Runs `work`, and blames `value` for a std::invalid_argument.
void blame(const Value& value, const std::function<void()>& work) {
  if (!value.attempt(work)) throw Reported{};
}

void check_echoes(const PipelineSpec& requests, const PipelineSpec& replies) {
  if (requests.decode && requests.decode->echoes_keep_alives() && !replies.decode) {
    throw std::invalid_argument("needs a decode, or the pipeline's \"zero: echo\" could put an echo inside a reply");
  }
  if (replies.decode && replies.decode->echoes_keep_alives() && !requests.decode) {
    throw std::invalid_argument("\"zero: echo\" could put an echo inside a request, since the pipeline has no decode");
  }
}

bool has_steps(const PipelineSpec& pipeline) { return pipeline.decode || !pipeline.stages.empty(); }

bool must_be_safe(const Value& value) { return value.context().origin == Origin::file; }

PipelineSpec replies_of(const RouteSpec& route, const Pipelines& pipelines, const Fields& fields) {
  const PipelineSpec& given = pipelines.reply_pipeline.spec;
  const OutletSpec& outlet = route.outlets.front();
  if (outlet.mode == Mode::echo || outlet.is_one_way()) {
    if (!has_steps(given)) return {};
    if (outlet.mode == Mode::echo) fields.at("reply_pipeline").fail("would never run: echo has no server");
    fields.at("reply_pipeline").warn("never runs: match: none discards replies");
    return {};
  }
  const bool own = fields.has("reply_pipeline");
  const Value culprit = own ? fields.at("reply_pipeline") : pipelines.pipeline.encoder.value_or(fields.at("pipeline"));
  PipelineSpec replies;
  blame(culprit, [&] {
    replies = own ? given : default_replies(route.requests, outlet.mode != Mode::connection);
    check_echoes(route.requests, replies);
    if (outlet.mode == Mode::multiplex) check_replies(outlet, replies);
    if (must_be_safe(culprit)) refuse_unsafe_replies(outlet, replies);
  });
  return replies;
}

OutletSpec first_outlet(const Pipelines& pipelines) {
  const Steps& requests = pipelines.pipeline;
  if (!requests.forward) return {.mode = Mode::echo};
  OutletSpec outlet;
  blame(*requests.destination, [&] {
    outlet = forward_outlet(*requests.forward, requests.spec, has_steps(pipelines.reply_pipeline.spec));
    if (must_be_safe(*requests.destination)) refuse_unsafe_requests(outlet, requests.spec);
  });
  return outlet;
}

// Gives each mirror of a pipeline an outlet of its own.
void add_mirrors(const Steps& steps, Direction direction, PipelineSpec& pipeline, std::vector<OutletSpec>& outlets) {
  for (const Steps::Mirror& mirror : steps.mirrors) {
    pipeline.stages[mirror.stage] = CopySpec{static_cast<uint32_t>(outlets.size())};
    blame(mirror.step, [&] {
      outlets.push_back(mirror_outlet(mirror.to, pipeline, direction));
      if (must_be_safe(mirror.step)) refuse_unsafe_requests(outlets.back(), pipeline);
    });
  }
}

RouteSpec route_of(const Pipelines& pipelines, const Fields& fields) {
  const OutletSpec outlet = first_outlet(pipelines);
  RouteSpec route{.outlets = {outlet}, .requests = pipelines.pipeline.spec};
  route.replies = replies_of(route, pipelines, fields);
  add_mirrors(pipelines.pipeline, Direction::request, route.requests, route.outlets);
  if (!route.replies.stages.empty())
    add_mirrors(pipelines.reply_pipeline, Direction::reply, route.replies, route.outlets);
  route.replies_in_order = outlet.mode == Mode::multiplex && outlet.match == Match::order;
  route.source = source_of(fields, {"pipeline", "reply_pipeline"});
  return route;
}

}  // namespace

Type<Steps> request_steps() {
  return then(steps(), [](Steps read, const Value& value) {
    if (!read.destination) value.fail("needs a step \"- forward: {to: ...}\" or \"- echo\"");
    return read;
  });
}

Type<Steps> reply_steps() {
  return then(steps(), [](Steps read, const Value&) {
    if (read.destination) read.destination->fail("has no place in a reply_pipeline: replies go to the client");
    return read;
  });
}

std::optional<RouteSpec> make_route(const Pipelines& pipelines, Fields& fields) {
  std::optional<RouteSpec> route;
  if (!fields.sound("pipeline") || !fields.sound("reply_pipeline")) return route;
  if (fields.has("pipeline")) {
    fields.attempt("pipeline", [&] { route = route_of(pipelines, fields); });
  } else if (fields.has("reply_pipeline")) {
    fields.refuse("reply_pipeline", "belongs to a pipeline beside it; each route has its own");
  }
  return route;
}

}  // namespace culvert::config
