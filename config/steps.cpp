#include "config/steps.h"

#include <fmt/core.h>

#include "config/conditions.h"
#include "config/context.h"
#include "config/field_names.h"
#include "config/stages.h"

namespace culvert::config {
namespace {

using Exit = Steps::Exit;

struct Step {
  enum class Kind : uint8_t { decode, fields, stage, encode };

  Kind kind;
  Value value;
  FramingSpec framing{};
  CheckedStage stage{};
  std::optional<Exit> exit{};
  ConditionSpec when{};
};

Step decode_step(FramingSpec framing, const Value& value) {
  if (std::holds_alternative<RawSpec>(framing.format)) value.fail("raw is for encode only: it does not end a message");
  value.context().scope.protocol = protocol_of(framing);
  return {Step::Kind::decode, value, std::move(framing)};
}

Step encode_step(FramingSpec framing, const Value& value) { return {Step::Kind::encode, value, std::move(framing)}; }

Step fields_step(const std::vector<FieldSpec>& /*fields*/, const Value& value) { return {Step::Kind::fields, value}; }

Step stage_step(CheckedStage stage, const Value& value) {
  return {.kind = Step::Kind::stage, .value = value, .stage = std::move(stage)};
}

Step exit_step(Exit exit) {
  const Forward& options = exit.options;
  const bool needs_messages = exit.kind == Exit::Kind::copy || options.mode != Mode::connection || options.encode;
  const StageSpec stage = exit.ends_way() ? StageSpec(ForwardSpec()) : CopySpec();
  return {Step::Kind::stage, exit.step, {}, {stage, {.needs_messages = needs_messages}}, std::move(exit)};
}

template <Exit::Kind kKind>
Step forward_step(Forward options, const Value& value) {
  return exit_step({kKind, value, std::move(options)});
}

Step mirror_step(Target to, const Value& value) { return exit_step({Exit::Kind::mirror, value, {std::move(to)}}); }

Step echo_step(std::monostate /*options*/, const Value& value) { return exit_step({Exit::Kind::echo, value}); }

// The member of a step that has this name, in any letter case.
std::optional<Value> member_named(const Value& item, std::string_view name) {
  if (!item.is(Node::Kind::map)) return std::nullopt;
  for (const Value& member : item.members({})) {
    if (lower(member.name()) == name) return member;
  }
  return std::nullopt;
}

Type<Step> step() {
  const Type<FramingSpec> framings = framing();
  const Type<Forward> forwards = forward();
  std::vector<Variant<Step>> variants{
      {"decode", then(framings, decode_step), "Cuts the stream into messages."},
      {"forward", then(forwards, forward_step<Exit::Kind::forward>), "Sends to an upstream."},
      {"echo", then(section<std::monostate>({}), echo_step), "Sends each message, or byte, back to the client."},
      {"encode", then(framings, encode_step), "The framing that messages leave in. Default: the one they came in."},
      {"fields", then(field_definitions(), fields_step), "Gives names to parts of the message."},
      {"copy", then(forwards, forward_step<Exit::Kind::copy>), "Sends to another upstream too, and loses none."},
      {"mirror", then(mirror(), mirror_step), "Sends a copy to another upstream, and drops what that cannot take."},
  };
  for (const Variant<CheckedStage>& stage : stages()) {
    variants.push_back({stage.name, then(stage.options, stage_step), stage.description});
  }
  const Type<ConditionSpec> when = condition();
  const Type<Step> bare =
      variant_of("step", variants, KeyInfo{"when", when.schema, "The step is only for the messages that pass this."});
  const auto read = [read_bare = bare.read, read_when = when.read](const Value& item) {
    const std::optional<Value> given = member_named(item, "when");
    ConditionSpec tests;
    const bool is_sound = !given || given->attempt([&] { tests = read_when(*given); });
    Step result = read_bare(item);
    if (!is_sound) throw Reported{};
    if (given && result.kind != Step::Kind::stage) given->fail("cannot stand beside decode, encode or fields");
    result.when = std::move(tests);
    return result;
  };
  return shared("step", Type<Step>{bare.schema, read});
}

// Any step may name a field that another defines.
void define_fields(const std::vector<Value>& items, StepScope& scope) {
  static const Type<std::vector<FieldSpec>> kDefinitions = field_definitions();
  std::set<std::string> own;
  for (const Value& item : items) {
    const std::optional<Value> given = member_named(item, "fields");
    if (!given) continue;
    scope.is_complete &= given->attempt([&] {
      for (FieldSpec& field : kDefinitions.read(*given)) {
        if (!own.insert(field.name).second) given->fail(fmt::format("{} is defined twice", quote(field.name)));
        scope.defined.push_back(std::move(field));
      }
    });
  }
  scope.fields = std::make_shared<FieldSet>(scope.defined);
}

void define_key(const Target& to, const Value& step) {
  const auto* name = to.upstream && to.upstream->key ? std::get_if<std::string>(&*to.upstream->key) : nullptr;
  if (name) define_variable(*name, step, step.position());
}

// Neither a route's `when` nor the reply pipeline sees what the scripts of these steps set.
void forget_variables(StepScope& scope) {
  scope.script_steps.clear();
  if (std::erase_if(scope.defined, std::mem_fn(&FieldSpec::is_variable)) > 0) {
    scope.fields = std::make_shared<FieldSet>(scope.defined);
  }
}

bool ends_way(const Step& step) {
  const StageSpec& stage = step.stage.spec;
  return step.kind == Step::Kind::stage &&
         (step.stage.traits.answers || std::holds_alternative<ForwardSpec>(stage) ||
          std::holds_alternative<DropSpec>(stage) || std::holds_alternative<CloseSpec>(stage));
}

bool needs_messages(const Step& step) {
  if (step.kind != Step::Kind::stage) return step.kind != Step::Kind::decode;
  // A stream with no frames cannot be parted among servers.
  return step.stage.traits.needs_messages || needs_message(step.when) || (step.exit && !step.when.empty());
}

// Takes the steps one by one, and checks their order.
class StepList {
 public:
  explicit StepList(Direction direction) : direction_(direction) {}

  void append(const Step& step, uint32_t number) {
    PipelineSpec& spec = steps_.spec;
    if (step.kind == Step::Kind::decode) {
      if (spec.decode) step.value.fail("a pipeline has only one decode");
      if (has_begun_) step.value.fail("must be the first step");
      spec.decode = step.framing;
    } else if (step.kind == Step::Kind::encode) {
      if (spec.encode) step.value.fail("a pipeline has only one encode");
      spec.encode = step.framing;
      steps_.encoder = step.value;
    } else if (step.kind == Step::Kind::stage) {
      append_stage(step, number);
    }
    has_begun_ = true;
    if (!first_on_messages_ && needs_messages(step)) first_on_messages_ = step.value;
  }

  Steps finish(const Value& list) {
    if (first_on_messages_ && !steps_.spec.decode) {
      first_on_messages_->fail(
          "this works on messages, so the pipeline must start with decode, as in \"- decode: line\"");
    }
    if (certain_close_ && !steps_.spec.decode) {
      certain_close_->fail(
          "acts only once there is traffic, so without decode it needs a chance; to keep clients out, use deny, allow "
          "or routes");
    }
    if (direction_ == Direction::reply || last_) return std::move(steps_);
    if (!last_conditional_) list.fail("needs a step \"- forward: {to: ...}\" or \"- echo\"");
    last_conditional_->fail(
        "the last step that ends a message's way must have no \"when\", or the other messages would go nowhere; add a "
        "forward for those, or \"- drop: true\"");
  }

 private:
  void append_stage(const Step& step, uint32_t number) {
    const bool is_destination = step.exit && step.exit->ends_way();
    if (direction_ == Direction::reply && (is_destination || step.stage.traits.answers)) {
      step.value.fail("has no place in a reply_pipeline: replies go to the client");
    }
    if (last_) {
      step.value.fail(fmt::format("no message gets here, since the {} on line {} has no \"when\"; {}",
                                  lower(last_->name()), last_->position().line,
                                  is_destination ? "give that one a \"when\", or use copy" : "move this above it"));
    }
    if (steps_.spec.encode && !is_destination) step.value.fail("must come before encode");
    if (ends_way(step)) (step.when.empty() ? last_ : last_conditional_) = step.value;
    if (step.exit) steps_.exits.emplace_back(*step.exit).stage = steps_.spec.stages.size();
    steps_.spec.stages.emplace_back(step.stage.spec, step.when, number);
    if (step.stage.traits.answers) steps_.answers.emplace_back(step.value, steps_.spec.stages.size() - 1);
    steps_.has_events |= step.stage.traits.has_events;
    const auto has_chance = [](const AlternativeSpec& one) { return one.chance.has_value(); };
    const bool is_random = !step.when.empty() && std::ranges::all_of(step.when, has_chance);
    if (std::holds_alternative<CloseSpec>(step.stage.spec) && !is_random) certain_close_ = step.value;
  }

  Direction direction_;
  Steps steps_;
  std::optional<Value> first_on_messages_;
  std::optional<Value> last_;  // the step that takes all that is left
  std::optional<Value> last_conditional_;
  std::optional<Value> certain_close_;
  bool has_begun_ = false;
};

Type<Steps> steps(Direction direction) {
  const Type<Step> one = step();
  return {schema::array_of(one.schema), [read = one.read, direction](const Value& list) {
            StepScope& scope = list.context().scope;
            if (direction == Direction::request) scope = {};
            scope.is_pipeline = true;
            scope.protocol = nullptr;
            scope.script_steps.clear();
            const std::vector<Value> items = list.items();
            define_fields(items, scope);
            StepList steps(direction);
            uint32_t number = 0;
            read_each(items, [&](const Value& item) {
              ++number;
              const Step step = read(item);
              if (step.exit) define_key(step.exit->options.to, item);
              steps.append(step, number);
            });
            if (!scope.is_complete) throw Reported{};
            Steps result = steps.finish(list);
            result.spec.fields = scope.defined;
            result.scripts = scope.scripts;
            forget_variables(scope);
            return result;
          }};
}

}  // namespace

Type<Steps> request_steps() { return steps(Direction::request); }

Type<Steps> reply_steps() { return steps(Direction::reply); }

}  // namespace culvert::config
