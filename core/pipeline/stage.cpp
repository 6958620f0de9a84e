#include "core/pipeline/stage.h"

#include "core/pipeline/script/step.h"
#include "core/pipeline/stages/answer.h"
#include "core/pipeline/stages/constant.h"
#include "core/pipeline/stages/copy.h"
#include "core/pipeline/stages/count.h"
#include "core/pipeline/stages/delay.h"
#include "core/pipeline/stages/filter.h"
#include "core/pipeline/stages/rate_limit.h"
#include "core/pipeline/stages/replace.h"
#include "core/pipeline/stages/restore.h"
#include "core/pipeline/stages/session_guard.h"
#include "core/pipeline/stages/set.h"

namespace culvert {

StageFactory compile_stage(const StageSpec& spec, const StageEnvironment& environment) {
  return std::visit([&environment](const auto& options) { return compile(options, environment); }, spec);
}

}  // namespace culvert
