#include "daemon/admin/step_views.h"

#include "daemon/admin/documents.h"
#include "daemon/admin/members.h"

namespace culvert::admin {
namespace {

constexpr size_t kMostUnusedSteps = 100;

struct ShownPipeline {
  std::string name;
  const Json* before;
  const Json* now;
};

const Json& item_or(const Json& list, size_t index, const Json& otherwise) {
  return index < list.size() ? list[index] : otherwise;
}

std::vector<ShownPipeline> pipelines_with_stages(const Json& before, const Json& now) {
  std::vector<ShownPipeline> all;
  for (const auto& [name, listener] : now.items()) {
    const Json& routes = member_of(listener, "routes");
    const Json& earlier = member_of(member_of(before, name.c_str()), "routes");
    for (size_t index = 0; index < routes.size(); ++index) {
      const Json& route = routes[index];
      const std::string label = routes.size() == 1 ? name : name + '/' + text_in(route, "route");
      const auto add = [&](const char* member, const char* suffix) {
        const Json& steps = route.at(member);
        const auto is_stage = [&steps](const Json& step) {
          return &step != &steps.front() && (&step != &steps.back() || step.at("kind") != "forward");
        };
        if (std::ranges::none_of(steps, is_stage) || steps.front().at("kind") != "decode") return;
        all.push_back({label + suffix, &item_or(earlier, index, route).at(member), &steps});
      };
      add("steps", "");
      add("reply_steps", " (replies)");
    }
  }
  return all;
}

std::string action_of(const Json& step) {
  std::string action = text_in(step, "kind");
  if (step.contains("detail")) action += ' ' + text_in(step, "detail");
  if (step.contains("upstream")) action += " to " + text_in(step, "upstream");
  return action;
}

}  // namespace

Table step_table(const Json& before, const Json& now, double seconds) {
  const std::vector<ShownPipeline> pipelines = pipelines_with_stages(before, now);
  size_t count = 0;
  for (const ShownPipeline& pipeline : pipelines) count += pipeline.now->size();
  Table table({"PIPELINE", ">STEP", "ACTION", ">TOOK", ">ENDED", ">MSG/S", "WHEN"});
  for (const ShownPipeline& pipeline : pipelines) {
    if (count > kMostUnusedSteps && pipeline.now->front().at("messages") == 0) continue;
    for (size_t index = 0; index < pipeline.now->size(); ++index) {
      const Json& step = (*pipeline.now)[index];
      const Json& earlier = item_or(*pipeline.before, index, step);
      const bool is_same =
          action_of(earlier) == action_of(step) && member_of(earlier, "when") == member_of(step, "when");
      table.add({pipeline.name, exact(step, "position"), action_of(step), brief_count(number_in(step, "messages")),
                 brief_count(number_in(step, "ended")),
                 brief_count(is_same ? rate_of(earlier, step, "messages", seconds) : 0), text_in(step, "when")});
    }
  }
  return table;
}

}  // namespace culvert::admin
