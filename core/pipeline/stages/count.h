#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// `count`.
class Count final : public Stage {
 public:
  Count(std::shared_ptr<Tally> tally, FieldPointer by) : shard_(std::move(tally)), by_(std::move(by)) {}

  Verdict process(Message& message, StageContext& /*context*/) override {
    shard_.add(by_ ? message.get(*by_).bytes : Bytes());
    return Verdict::pass();
  }

 private:
  Tally::Shard shard_;
  FieldPointer by_;
};

inline StageFactory compile(const CountSpec& spec, const StageEnvironment& environment) {
  const std::shared_ptr<Tally> tally = environment.tallies ? environment.tallies->named(spec.name, spec.max_values)
                                                           : std::make_shared<Tally>(spec.max_values);
  const FieldPointer by = spec.by.empty() ? nullptr : environment.fields->at(spec.by);
  return {{}, [tally, by] { return std::make_unique<Count>(tally, by); }};
}

}  // namespace culvert
