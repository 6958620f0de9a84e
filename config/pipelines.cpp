#include "config/pipelines.h"

#include <fmt/core.h>

#include "config/context.h"
#include "config/json.h"
#include "config/link.h"
#include "config/outlets.h"
#include "config/safety.h"
#include "core/pipeline/default_replies.h"
#include "core/protocol/frame_codec.h"

namespace culvert::config {
namespace {

using Exit = Steps::Exit;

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

// Gives `zero` to each length field that has none: that of its own side, or else that of the other.
void share_keep_alives(Steps& requests, Steps& replies) {
  using Side = std::vector<LengthFieldSpec*>;
  const auto add = [](Side& side, std::optional<FramingSpec>& framing) {
    if (auto* field = framing ? std::get_if<LengthFieldSpec>(&framing->format) : nullptr) side.push_back(field);
  };
  Side client;
  Side server;
  add(client, requests.spec.decode);
  add(client, replies.spec.encode);
  add(server, requests.spec.encode);
  add(server, replies.spec.decode);
  for (Exit& exit : requests.exits) add(server, exit.options.encode);

  const auto zero_of = [](const Side& side) {
    const auto found = std::ranges::find_if(side, [](const LengthFieldSpec* field) { return field->zero.has_value(); });
    return found == side.end() ? std::nullopt : (*found)->zero;
  };
  const auto of_client = zero_of(client);
  const auto of_server = zero_of(server);
  for (const auto& [side, zero] :
       {std::pair(client, of_client ? of_client : of_server), std::pair(server, of_server ? of_server : of_client)}) {
    for (LengthFieldSpec* field : side) {
      if (!field->zero) field->zero = zero;
      if (field->has_keep_alives()) continue;
      if (field->zero_bytes > 0) throw std::invalid_argument("zero_bytes needs \"zero: echo\" or \"zero: drop\"");
      field->zero.reset();  // so that framings which read alike are equal
    }
  }
}

bool has_steps(const PipelineSpec& pipeline) { return pipeline.decode || !pipeline.stages.empty(); }

bool must_be_safe(const Value& value) { return value.context().origin == Origin::file; }

OutletSpec outlet_of(const Exit& exit, const PipelineSpec& pipeline, Direction direction, bool expects_replies) {
  if (exit.kind == Exit::Kind::echo) return {.mode = Mode::echo};
  OutletSpec outlet;
  blame(exit.step, [&] {
    if (exit.kind == Exit::Kind::forward) outlet = forward_outlet(exit.options, pipeline, expects_replies);
    if (exit.kind == Exit::Kind::copy) outlet = copy_outlet(exit.options, pipeline, direction);
    if (exit.kind == Exit::Kind::mirror) outlet = mirror_outlet(exit.options.to, pipeline, direction);
    if (must_be_safe(exit.step)) refuse_unsafe_requests(outlet, pipeline);
  });
  return outlet;
}

// Puts a `pipeline` and its `reply_pipeline` together.
class RouteBuilder {
 public:
  RouteBuilder(Pipelines& pipelines, const Fields& fields)
      : requests_(pipelines.pipeline), given_(pipelines.reply_pipeline), fields_(fields) {}

  RouteSpec build() {
    share_keep_alives(requests_, given_);
    route_.requests = requests_.spec;
    add_outlets(requests_, Direction::request, route_.requests);
    const std::optional<RestoreSpec> restore = field_to_restore();
    if (expects_replies()) {
      blame(culprit(), [&] { route_.replies = replies(restore.has_value()); });
      add_outlets(given_, Direction::reply, route_.replies);
      if (restore) add_restore(*restore);
      guard_sessions();
    }
    for (size_t index = 0; index < route_.outlets.size(); ++index) check_outlet(route_.outlets[index], steps_[index]);
    for (const auto& [step, stage] : requests_.answers) check_answer(requests_.spec.stages[stage].stage, step);
    const auto takes_turns = [](const OutletSpec& outlet) { return outlet.answers() && outlet.keeps_order(); };
    route_.replies_in_order = std::ranges::any_of(route_.outlets, takes_turns);
    route_.source = source_of(fields_, {"pipeline", "reply_pipeline"});
    route_.scripts = given_.scripts.empty() ? requests_.scripts : given_.scripts;
    return std::move(route_);
  }

 private:
  // The last `forward` gets the first outlet, and needs no stage: it takes what passes them all.
  void add_outlets(const Steps& steps, Direction direction, PipelineSpec& pipeline) {
    std::span<const Exit> exits = steps.exits;
    if (!exits.empty() && exits.back().ends_way() && pipeline.stages[exits.back().stage].when.empty()) {
      add_outlet(exits.back(), pipeline, direction);
      pipeline.last_step = pipeline.stages.back().number;
      pipeline.stages.pop_back();
      exits = exits.first(exits.size() - 1);
    }
    for (const Exit& exit : exits) {
      const uint32_t outlet = add_outlet(exit, pipeline, direction);
      pipeline.stages[exit.stage].stage = exit.ends_way() ? StageSpec(ForwardSpec{outlet}) : CopySpec{outlet};
    }
  }

  // Steps that say the same share an outlet, so that their messages share a connection and keep their order.
  uint32_t add_outlet(const Exit& exit, const PipelineSpec& pipeline, Direction direction) {
    OutletSpec outlet = outlet_of(exit, pipeline, direction, has_steps(given_.spec));
    std::vector<uint32_t>& similar = by_upstream_[outlet.upstream];
    const auto same = std::ranges::find_if(similar, [&](uint32_t index) { return route_.outlets[index] == outlet; });
    if (same != similar.end() && exit.kind != Exit::Kind::mirror) return *same;
    route_.outlets.push_back(std::move(outlet));
    steps_.push_back(exit.step);
    return similar.emplace_back(route_.outlets.size() - 1);
  }

  bool expects_replies() const {
    const auto has_server = [](const OutletSpec& outlet) { return outlet.answers() && outlet.mode != Mode::echo; };
    if (std::ranges::any_of(route_.outlets, has_server)) return true;
    if (!has_steps(given_.spec)) return false;
    const Value& given = fields_.at("reply_pipeline");
    if (std::ranges::count(route_.outlets, OutletSpec::Role::forward, &OutletSpec::role) == 0) {
      given.fail("would never run: there is no forward, and culvert's own replies skip it");
    }
    if (std::ranges::any_of(route_.outlets, &OutletSpec::answers)) given.fail("would never run: echo has no server");
    given.warn("never runs: match: none discards replies");
    return false;
  }

  Value culprit() const {
    return fields_.has("reply_pipeline") ? fields_.at("reply_pipeline")
                                         : requests_.encoder.value_or(fields_.at("pipeline"));
  }

  PipelineSpec replies(bool looks_inside) {
    const auto forwards = std::ranges::count(route_.outlets, OutletSpec::Role::forward, &OutletSpec::role);
    // A script may answer, now or after a reload, but "reply_pipeline: []" says that replies are only bytes.
    const bool relays_bytes = fields_.has("reply_pipeline") && !has_steps(given_.spec);
    const bool script_may_answer = requests_.has_events && !relays_bytes;
    bool must_cut = looks_inside || !requests_.answers.empty() || script_may_answer || forwards > 1;
    bool are_merged = false;
    const bool is_own = given_.spec.decode && given_.spec.decode != route_.requests.output();
    for (OutletSpec& outlet : route_.outlets) {
      if (!outlet.answers()) continue;
      are_merged |= outlet.mode != Mode::connection;
      outlet.replies_as_encoded = outlet.encode && outlet.encode != route_.requests.output() && !is_own;
      if (outlet.replies_as_encoded) default_replies({.decode = route_.requests.decode, .encode = outlet.encode}, true);
      must_cut |= outlet.replies_as_encoded ||
                  (outlet.match == Match::order && route_.requests.decode && route_.requests.has<CloseSpec>());
    }
    PipelineSpec replies = given_.spec;
    if (!fields_.has("reply_pipeline") || (must_cut && !replies.decode)) {
      const PipelineSpec usual = default_replies(route_.requests, must_cut || are_merged);
      replies.decode = usual.decode;
      replies.encode = usual.encode;
    }
    if (std::ranges::any_of(route_.outlets, &OutletSpec::keeps_ids)) translate_in_outlets(replies);
    check_echoes(route_.requests, replies);
    return replies;
  }

  // An outlet that keeps ids gives its replies in the client's framing, so all others must too. The messages are the
  // same in both, so no step can tell.
  void translate_in_outlets(PipelineSpec& replies) {
    const FramingSpec& clients = *route_.requests.decode;
    for (OutletSpec& outlet : route_.outlets) {
      if (!outlet.answers() || outlet.mode == Mode::echo) continue;
      if (!outlet.encode) outlet.encode = route_.requests.encode;
      outlet.replies_as_encoded = outlet.encode && outlet.encode != clients;
    }
    replies.decode = clients;
    replies.encode = given_.spec.encode != clients ? given_.spec.encode : std::nullopt;
  }

  void check_outlet(OutletSpec& outlet, const Value& step) {
    if (must_be_safe(step)) blame(step, [&] { check_link(outlet, route_, step); });
    if (outlet.mode == Mode::echo || outlet.is_one_way()) return;
    if (outlet.role == OutletSpec::Role::copy) outlet.replies_as_encoded = outlet.encode.has_value();
    blame(outlet.answers() ? culprit() : step, [&] {
      if (outlet.mode == Mode::multiplex) check_replies(outlet, route_.replies_of(outlet));
      if (must_be_safe(step)) refuse_unsafe_replies(outlet, route_);
    });
  }

  // A reply with no field in it can be framed now.
  void check_answer(const StageSpec& stage, const Value& step) const {
    const auto* reply = std::get_if<ReplySpec>(&stage);
    const std::optional<FramingSpec>& framing =
        route_.replies.decode ? route_.replies.output() : route_.requests.decode;
    if (!reply || reply->text.size() > 1 || !framing) return;
    const auto* field = std::get_if<LengthFieldSpec>(&framing->format);
    if (field && field->strip) return;  // it takes the request's header
    FrameWriter frames;
    frames.reset({0, framing->max_length + 1});
    const Refusal refusal = FrameCodec(*framing, Direction::reply).encode(reply->text.front().text, frames);
    if (refusal == Refusal::none) return;
    step.fail(fmt::format("culvert frames this message itself, and cannot: {}", describe(refusal)));
  }

  std::optional<RestoreSpec> field_to_restore() const {
    const Protocol* protocol = route_.requests.decode ? protocol_of(*route_.requests.decode) : nullptr;
    if (!protocol || protocol->repeated_field.empty()) return std::nullopt;
    const RestoreSpec restore{.field = fmt::format("{}.{}", protocol->field_prefix, protocol->repeated_field),
                              .id = fmt::format("{}.id", protocol->field_prefix)};
    const auto sets_it = [&restore](const StepSpec& step) {
      const auto* set = std::get_if<SetSpec>(&step.stage);
      return set ? std::ranges::count(set->assignments, restore.field, &Assignment::field) > 0
                 : std::holds_alternative<ScriptStepSpec>(step.stage);
    };
    return std::ranges::any_of(route_.requests.stages, sets_it) ? std::optional(restore) : std::nullopt;
  }

  // It follows the steps that come before any forward, so that those can still answer such a request.
  void guard_sessions() {
    if (std::ranges::none_of(route_.outlets, &OutletSpec::has_sessions) ||
        std::ranges::count(route_.outlets, OutletSpec::Role::forward, &OutletSpec::role) < 2) {
      return;
    }
    std::vector<StepSpec>& stages = route_.requests.stages;
    const auto forwards = [](const StepSpec& step) { return std::holds_alternative<ForwardSpec>(step.stage); };
    const auto first = std::ranges::find_if(stages, forwards);
    const uint32_t number = first->number;
    stages.emplace(first, SessionGuardSpec(), ConditionSpec(), number);
  }

  void add_restore(RestoreSpec restore) {
    route_.requests.stages.emplace(route_.requests.stages.begin(), restore);
    restore.half = RestoreSpec::Half::restore;
    route_.replies.stages.emplace_back(restore);
  }

  Steps& requests_;
  Steps& given_;  // the reply_pipeline
  const Fields& fields_;
  RouteSpec route_;
  std::vector<Value> steps_;  // by outlet
  std::map<std::string, std::vector<uint32_t>> by_upstream_;
};

}  // namespace

std::optional<RouteSpec> make_route(Pipelines& pipelines, Fields& fields) {
  std::optional<RouteSpec> route;
  if (!fields.sound("pipeline") || !fields.sound("reply_pipeline")) return route;
  if (fields.has("pipeline")) {
    fields.attempt("pipeline", [&] { route = RouteBuilder(pipelines, fields).build(); });
  } else if (fields.has("reply_pipeline")) {
    fields.refuse("reply_pipeline", "belongs to a pipeline beside it; each route has its own");
  }
  return route;
}

}  // namespace culvert::config
