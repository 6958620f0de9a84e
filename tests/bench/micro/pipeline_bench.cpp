// Pipeline::run() with no socket. Each case is named KIND/WHAT/SIZE, runs over about one full read of frames, and
// reports the time for one message. `memcpy` is the limit for anything that must copy.
#include <benchmark/benchmark.h>

#include <cstring>
#include <random>
#include <stdexcept>

#include "core/pipeline/field_set.h"
#include "core/pipeline/pipeline.h"

namespace culvert {
namespace {

constexpr size_t kOneRead = 256 * kKiB;
const FramingSpec kPrefixed{LengthFieldSpec{.length_bytes = 4}};

struct Sizes {
  std::string name;
  size_t least;
  size_t most;
};

// A JSON log record of exactly `size` bytes, which every framing can carry.
std::string record_of(size_t size, std::mt19937& random) {
  std::string record = R"({"user":"ann","pin":4711,"m":")";
  while (record.size() < size - 2) {
    const bool has_room_for_field = record.size() + 16 < size;
    if (has_room_for_field && random() % 24 == 0) record += R"(","key":")";
    record += random() % 6 == 0 ? ' ' : static_cast<char>('a' + random() % 26);
  }
  return record + "\"}";
}

struct Input {
  std::string wire;
  size_t messages = 0;
};

Input input_of(const FramingSpec& framing, const Sizes& sizes) {
  std::mt19937 random(1);
  const Pipeline encoder({.decode = FramingSpec{LineSpec{}}, .encode = framing});
  Workspace workspace;
  PipelineState state;
  Input input;
  for (; input.wire.size() < kOneRead; ++input.messages) {
    std::string line = record_of(sizes.least + random() % (sizes.most - sizes.least + 1), random) + '\n';
    if (framing == FramingSpec{ProtocolSpec{"syslog"}}) line[0] = '<';  // or its count is none
    const RunResult result = encoder.run({line}, state, workspace);
    if (result.bad) throw std::logic_error(result.bad->cause);
    input.wire += result.out.wire;
  }
  return input;
}

void report(benchmark::State& bench, const Input& input) {
  using benchmark::Counter;
  bench.SetBytesProcessed(bench.iterations() * static_cast<int64_t>(input.wire.size()));
  bench.counters["per_message"] =
      Counter(static_cast<double>(input.messages), Counter::kIsIterationInvariantRate | Counter::kInvert);
}

void copy_input(benchmark::State& bench, const Sizes& sizes) {
  const Input input = input_of(kPrefixed, sizes);
  std::string copy = input.wire;
  for ([[maybe_unused]] auto iteration : bench) {
    std::memcpy(copy.data(), input.wire.data(), copy.size());
    benchmark::DoNotOptimize(copy.data());
  }
  report(bench, input);
}

struct Keyed final : StreamOwner {
  const Field* key(uint32_t /*outlet*/) const override { return field.get(); }

  FieldPointer field;
};

// Hands the input over `read_size` bytes at a time.
void run_pipeline(benchmark::State& bench, const PipelineSpec& spec, const Sizes& sizes, size_t read_size,
                  const std::optional<FieldDefinition>& key) {
  const Input input = input_of(*spec.decode, sizes);
  const Pipeline pipeline(spec);
  Workspace workspace;
  PipelineState state;
  Keyed owner;
  if (key) owner.field = make_field(*key);
  RunInput run{.now = Clock::now(), .owner = &owner};
  for ([[maybe_unused]] auto iteration : bench) {
    for (size_t consumed = 0, received = 0; consumed < input.wire.size();) {
      received += std::min(read_size, input.wire.size() - received);
      run.bytes = Bytes(input.wire).substr(consumed, received - consumed);
      run.now += 100us;
      const RunResult result = pipeline.run(run, state, workspace);
      if (result.bad) throw std::logic_error(result.bad->cause);
      benchmark::DoNotOptimize(result);
      consumed += result.consumed;
    }
  }
  report(bench, input);
}

void add_case(const std::string& name, const PipelineSpec& spec, const Sizes& sizes, size_t read_size = SIZE_MAX,
              const std::optional<FieldDefinition>& key = {}) {
  benchmark::RegisterBenchmark((name + '/' + sizes.name).c_str(), run_pipeline, spec, sizes, read_size, key);
}

void add_framings(const Sizes& sizes) {
  std::vector<std::pair<std::string, FramingSpec>> framings{
      {"length_field", kPrefixed},
      {"length_field_offset", {LengthFieldSpec{.offset = 4, .length_bytes = 4}}},
      {"length_field_ascii", {LengthFieldSpec{.length_bytes = 7, .format = LengthFieldSpec::Format::ascii}}},
      {"varint", {VarintSpec{}}},
      {"line", {LineSpec{}}},
      {"delimiter", {DelimiterSpec{.start = "\x0b", .end = "\x1c\x0d"}}},
      {"json", {ProtocolSpec{"json"}}},
      {"syslog", {ProtocolSpec{"syslog"}}},
      {"syslog_lf", {ProtocolSpec{"syslog_lf"}}},
  };
  if (sizes.least == sizes.most) framings.emplace_back("fixed_length", FramingSpec{FixedLengthSpec{sizes.most}});
  // An encoder is timed behind the cheapest framer that does not let it pass frames on as they are.
  const FramingSpec source{LengthFieldSpec{.length_bytes = 3}};
  for (const auto& [name, framing] : framings) {
    add_case("decode/" + name, {.decode = framing}, sizes);
    add_case("encode/" + name, {.decode = source, .encode = framing}, sizes);
    if (sizes.least >= kMiB) add_case("decode_in_1KiB_reads/" + name, {.decode = framing}, sizes, kKiB);
  }
  add_case("encode/raw", {.decode = source, .encode = FramingSpec{RawSpec{}}}, sizes);
  add_case("translate/same", {.decode = kPrefixed, .encode = kPrefixed}, sizes);
  add_case("translate/line_to_length_field", {.decode = FramingSpec{LineSpec{}}, .encode = kPrefixed}, sizes);
  add_case("translate/syslog_to_syslog_lf",
           {FramingSpec{ProtocolSpec{"syslog"}}, {}, FramingSpec{ProtocolSpec{"syslog_lf"}}}, sizes);
  if (sizes.least == sizes.most) add_case("run_each/length_field", {.decode = kPrefixed}, sizes, sizes.most + 4);
}

void add_stages(const Sizes& sizes) {
  const std::vector<std::pair<std::string, StageSpec>> stages{
      {"drop_literal", FilterSpec{FilterSpec::Action::drop, "DEBUG"}},
      {"drop_alternatives", FilterSpec{FilterSpec::Action::drop, "DEBUG|TRACE"}},
      {"drop_regex", FilterSpec{FilterSpec::Action::drop, R"([A-Z]{2}\d+)"}},
      {"keep_literal", FilterSpec{FilterSpec::Action::keep, "ann"}},
      {"replace_literal", ReplaceSpec{"4711", "****"}},
      {"replace_regex", ReplaceSpec{R"("pin":\d+)", R"("pin":0)"}},
      {"replace_group", ReplaceSpec{R"(("pin":)\d+)", R"(\10)"}},
      {"replace_absent", ReplaceSpec{R"((password=)\S+)", R"(\1***)"}},
      {"rate_limit", RateLimitSpec{.per_second = 1'000'000'000, .scope = RateLimitSpec::Scope::listener}},
      {"mirror", CopySpec{1}},
  };
  for (const auto& [name, stage] : stages) add_case("stage/" + name, {.decode = kPrefixed, .stages = {stage}}, sizes);
  add_case("stage/set", {kPrefixed, {SetSpec{{{"head", {{"", "client.ip"}}}}}}, {}, {{"head", SplitSpec{",", 0}}}},
           sizes);
  add_case("stage/count", {kPrefixed, {CountSpec{"n", "head"}}, {}, {{"head", SplitSpec{",", 0}}}}, sizes);
  for (const size_t count : {2, 2000}) {
    PipelineSpec spec{.decode = kPrefixed, .fields = {{"head", SplitSpec{",", 0}}}};
    while (spec.stages.size() < count) {
      const TestSpec test{.values = {std::to_string(spec.stages.size())}};
      spec.stages.emplace_back(DropSpec(), ConditionSpec{{{{"head", test}}}});
    }
    add_case("when/" + std::to_string(count) + "_steps", spec, sizes);
  }
  add_case("key/range", {.decode = kPrefixed}, sizes, SIZE_MAX, SliceSpec{.offset = 9, .bytes = 3});
  add_case("key/regex", {.decode = kPrefixed}, sizes, SIZE_MAX, CaptureSpec{.regex = R"(^([^,]+))"});
}

void add_scripts(const Sizes& sizes) {
  const std::vector<std::pair<std::string, std::string>> handlers{
      {"return", "return"},
      {"state", "local state = connection.state; state.seen = (state.seen or 0) + 1"},
      {"match", R"lua(message:set("user", message.bytes:match('"user":"(%w+)"')))lua"},
      {"rewrite", R"(message.bytes = "7 " .. message.bytes)"},
      {"gsub", R"(message.bytes = message.bytes:gsub('"pin":%d+', '"pin":0'))"},
      {"json", R"(if message:get("json.pin") ~= 4711 then message:drop() end)"},
      {"emit", R"(message:emit("seen"))"},
      {"timer", "connection:after(30)"},
      {"crc16_modbus", "culvert.crc16_modbus(message.bytes)"},
      {"crc32", "culvert.crc32(message.bytes)"},
  };
  const auto script_of = [](const std::string& name, const std::string& text) {
    return ScriptRef{
        std::make_shared<ScriptSpec>(ScriptSpec{.path = name + ".lua", .text = std::make_shared<std::string>(text)})};
  };
  for (const auto& [name, body] : handlers) {
    const std::string text = "function on_timer() end function on_message(message, connection) " + body + " end";
    add_case("script/" + name, {.decode = kPrefixed, .stages = {ScriptStepSpec{script_of(name, text)}}}, sizes);
  }
  add_case("key/script", {.decode = kPrefixed}, sizes, SIZE_MAX,
           ScriptFunctionSpec{script_of("key", "function key(bytes) return bytes:sub(10, 12) end"), "key"});
}

}  // namespace
}  // namespace culvert

int main(int argc, char** argv) {
  using namespace culvert;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const Sizes& sizes : {Sizes{"32B", 32, 32}, {"1KiB", kKiB, kKiB}, {"1MiB", kMiB, kMiB}, {"mixed", 32, 512}}) {
    benchmark::RegisterBenchmark(("memcpy/all/" + sizes.name).c_str(), copy_input, sizes);
    add_framings(sizes);
    add_stages(sizes);
    add_scripts(sizes);
  }
  benchmark::RunSpecifiedBenchmarks();
}
