#include "core/script/interpreters.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>

#include "core/script/interpreter.h"

namespace culvert::script {
namespace {

using SpecPointer = std::shared_ptr<const ScriptSpec>;

class Interpreters {
 public:
  const std::shared_ptr<Interpreter>& get(const SpecPointer& spec) {
    auto found = by_spec_.find(spec.get());
    if (found == by_spec_.end() || found->second.spec.expired()) found = add(spec);
    Instance& instance = *found->second.instance;
    if (!instance.interpreter || instance.interpreter->is_retired()) start(instance);
    return instance.interpreter;
  }

  void install(std::span<const ScriptRef> scripts) {
    installed_.clear();
    for (const ScriptRef& script : scripts) {
      const std::shared_ptr<Instance> instance = instance_of(*script.spec);
      installed_.emplace(key_of(instance->code), instance);
    }
    for (auto& [spec, user] : by_spec_) {
      std::shared_ptr<Interpreter> old = std::move(user.instance->interpreter);
      if (old.use_count() > 1) old->retire();
      user.instance->failure.clear();
      if (auto next = successor(user.instance->code)) user.instance = std::move(next);
    }
    forget_unused();
  }

 private:
  struct Instance {
    ScriptSpec code;
    std::shared_ptr<Interpreter> interpreter{};
    std::string failure{};  // a file that could not be run is not tried for every client
  };

  struct User {
    std::weak_ptr<const ScriptSpec> spec;
    std::shared_ptr<Instance> instance;
  };

  using Key = std::tuple<Bytes, Bytes, bool>;
  using Users = boost::unordered_flat_map<const ScriptSpec*, User>;

  static std::shared_ptr<Instance> instance_of(const ScriptSpec& code) {
    return std::make_shared<Instance>(Instance{code});
  }
  static Key key_of(const ScriptSpec& spec) { return {spec.listener, spec.path, spec.calls.empty()}; }

  // The listener's use of the same file with the same options, or else its only one. It must have the functions that
  // the old one was called for.
  std::shared_ptr<Instance> successor(const ScriptSpec& old) const {
    const auto [first, last] = installed_.equal_range(key_of(old));
    auto found = std::find_if(first, last, [&](const auto& one) { return one.second->code.options == old.options; });
    if (found == last && std::distance(first, last) == 1) found = first;
    return found != last && std::ranges::includes(found->second->code.calls, old.calls) ? found->second : nullptr;
  }

  Users::iterator add(const SpecPointer& spec) {
    if (by_spec_.size() >= next_sweep_) forget_unused();
    std::shared_ptr<Instance> instance = successor(*spec);
    if (!instance) instance = instance_of(*spec);
    return by_spec_.insert_or_assign(spec.get(), User{spec, std::move(instance)}).first;
  }

  static void start(Instance& instance) {
    if (!instance.failure.empty()) throw ScriptError(instance.failure);
    try {
      instance.interpreter = std::make_shared<Interpreter>(instance.code);
    } catch (const ScriptError& error) {
      // Inside another script's call, it had only what was left of that one's budget.
      if (!Budget::is_running()) instance.failure = error.what();
      throw;
    }
  }

  void forget_unused() {
    boost::unordered::erase_if(by_spec_, [](const auto& entry) { return entry.second.spec.expired(); });
    next_sweep_ = 2 * by_spec_.size() + 1;
  }

  std::multimap<Key, std::shared_ptr<Instance>> installed_;
  Users by_spec_;
  size_t next_sweep_ = 1;
};

thread_local Interpreters thread_interpreters;

}  // namespace

const std::shared_ptr<Interpreter>& interpreter_for(const ScriptRef& script) {
  return thread_interpreters.get(script.spec);
}

void install(std::span<const ScriptRef> scripts) { thread_interpreters.install(scripts); }

std::vector<std::string> check(const ScriptSpec& spec) {
  struct TimerRelease {
    ~TimerRelease() { Budget::release_timer(); }
  } const release;
  return Interpreter(spec).function_names();
}

}  // namespace culvert::script
