#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "config/bindings.h"
#include "config/script_files.h"
#include "config/tree.h"
#include "core/pipeline/field_set.h"
#include "core/protocol/protocol.h"
#include "core/tls/loaded_spec.h"

namespace culvert::config {

// What an earlier release was running must go on running, even if a file may no longer say it.
enum class Origin : uint8_t { file, excerpt };

// What the steps of the pipeline that is being read can refer to.
struct StepScope {
  std::vector<FieldSpec> defined{};
  std::shared_ptr<FieldSet> fields = std::make_shared<FieldSet>();
  const Protocol* protocol = nullptr;
  std::vector<ScriptRef> scripts{};       // that the route has named so far
  std::vector<ScriptRef> script_steps{};  // of this pipeline so far, which may give messages fields of any name
  bool is_pipeline = false;               // otherwise a name with no dot is left for each pipeline to check
  bool is_complete = true;                // no definition has a fault
};

// What the parts of one configuration share while it is read.
struct Context {
  Faults& faults;
  std::vector<std::filesystem::path> folders;  // absolute, by Position::file
  Origin origin = Origin::file;

  std::map<std::string, std::shared_ptr<const UpstreamSpec>, std::less<>> upstreams{};  // null for one with a fault
  bool upstreams_unreadable = false;
  Bindings bindings{};
  std::map<std::filesystem::path, std::string> queues{};  // the upstream that each belongs to
  TlsContexts tls{};                                      // one is null after a fault
  std::set<std::filesystem::path> files{};
  std::vector<FolderListing> listings{};
  std::unordered_map<const Entry*, std::string> respelled{};  // for `source`: values that depended on a folder
  std::unordered_set<const Node*> unquoted{};                 // for `source`: values whose lack of quotes mattered

  ScriptFiles scripts{};
  std::string listener{};  // that is being read
  StepScope scope{};
};

}  // namespace culvert::config
