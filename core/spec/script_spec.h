#pragma once

#include <memory>
#include <set>
#include <string>

namespace culvert {

// One use of a Lua file. The steps of a listener that give a file the same options are one use, and its fields and
// framings from that file are another. Each worker has one set of globals for each use.
struct ScriptSpec {
  std::string listener{};  // empty for an upstream's key
  std::string path{};
  std::shared_ptr<const std::string> text{};
  std::string options = "{}";     // as a Lua expression
  std::set<std::string> calls{};  // the functions that fields and framings name; none for steps
};

// Its text takes no part in a comparison, since a reload changes that under whoever uses it.
struct ScriptRef {
  std::shared_ptr<const ScriptSpec> spec{};

  bool operator==(const ScriptRef& other) const {
    return spec == other.spec ||
           (spec && other.spec && spec->path == other.spec->path && spec->options == other.spec->options);
  }
};

// A global function of a script: a field, or the `frame_length` of a framing.
struct ScriptFunctionSpec {
  ScriptRef script{};
  std::string name{};

  bool operator==(const ScriptFunctionSpec&) const = default;
};

}  // namespace culvert
