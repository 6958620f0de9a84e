#include "daemon/handover/version_1.h"

#include <utility>

#include "config/faults.h"
#include "core/base/text.h"

namespace culvert::handover {
namespace {

using config::lower;
using nlohmann::json;

void move_field(json& from, const char* name, json& to, const char* new_name) {
  if (!from.contains(name)) return;
  json value = std::move(from[name]);
  from.erase(name);
  to[new_name] = std::move(value);
}

void rename_field(json& record, const char* name, const char* new_name) { move_field(record, name, record, new_name); }

template <class Convert>
void each_of(json& record, const char* list, const Convert& convert) {
  if (!record.contains(list)) return;
  for (json& item : record[list]) convert(item);
}

// Each rate limit had three times in one list. Now they are its stage's state, in eight big-endian bytes each.
void convert_flow(json& connection, const char* name) {
  constexpr size_t kTimesOfOneLimit = 3;
  if (!connection.contains(name) || !connection[name].contains("state")) return;
  json& state = connection[name]["state"];
  std::vector<uint8_t> saved;
  json stages = json::array();
  each_of(state, "allowances", [&](const json& time) {
    for (int shift = 56; shift >= 0; shift -= 8) saved.push_back(static_cast<uint8_t>(time.get<int64_t>() >> shift));
    if (saved.size() == kTimesOfOneLimit * sizeof(int64_t)) stages.push_back(json::binary(std::exchange(saved, {})));
  });
  state["stages"] = std::move(stages);
}

// A mirror kept its frames apart from its link, even one that was partly written.
json outlet_of_mirror(json& mirror, size_t index) {
  json outlet{{"index", index}};
  move_field(mirror, "cut_off", outlet, "cut_off");
  if (mirror.contains("link")) {
    move_field(mirror, "waiting", mirror["link"], "frames");
    outlet["links"].push_back(std::move(mirror["link"]));
  }
  move_field(mirror, "waiting", outlet, "waiting");
  return outlet;
}

// A connection had one destination, which is now its first outlet. Its mirrors follow, in the same order as then.
void convert_connection(json& connection) {
  rename_field(connection, "greeting", "handshake");
  convert_flow(connection, "requests");
  convert_flow(connection, "replies");
  if (!connection.contains("route")) return;
  json outlets = json::array({json::object()});
  move_field(connection, "links", outlets[0], "links");
  move_field(connection, "waiting", outlets[0], "waiting");
  each_of(connection, "mirrors", [&](json& mirror) { outlets.push_back(outlet_of_mirror(mirror, outlets.size())); });
  connection["outlets"] = std::move(outlets);
}

void convert_shared_link(json& shared) {
  json& link = shared["link"];
  move_field(shared, "lease", link, "lease");
  move_field(shared, "heard", link, "heard");
}

void convert_offer(json& offer) {
  rename_field(offer, "parcel", "batch");
  if (!offer.contains("batch")) return;
  json& batch = offer["batch"];
  rename_field(batch, "stranded", "queues");
  each_of(batch, "connections", convert_connection);
  each_of(batch, "shared_links", convert_shared_link);
}

// The file's words may be in any letter case.
std::string word_in(const json& options, const char* name) {
  const auto found = options.find(name);
  return found != options.end() && found->is_string() ? lower(found->get<std::string>()) : "";
}

// Spread carried replies even for syslog, nothing was sent twice, and reply_timeout also bounded the wait for a server.
void convert_forward(json& forward) {
  const std::string mode = word_in(forward, "mode");
  if (mode != "spread" && mode != "multiplex") return;
  forward["retry"] = "false";
  if (mode == "spread") {
    forward["match"] = "any";
  } else if (word_in(forward, "match") != "none") {
    forward["reply_timeout"] = forward.value("reply_timeout", "30s");
    forward["queue_timeout"] = forward.value("reply_timeout", "30s");
  }
}

// The options of a step or a framing that has this name, or null.
json* options_of(json& choice, std::string_view name) {
  return choice.is_object() && !choice.empty() && lower(choice.begin().key()) == name ? &choice.front() : nullptr;
}

void convert_step(json& step) {
  if (json* forward = options_of(step, "forward")) convert_forward(*forward);
  // `zero` held only where it was written.
  for (json* framing : {options_of(step, "decode"), options_of(step, "encode")}) {
    if (json* field = framing ? options_of(*framing, "length_field") : nullptr) field->emplace("zero", "message");
  }
}

// dump() recurses, and has no limit of its own.
bool check_excerpt_depth(int depth, json::parse_event_t /*event*/, json& /*parsed*/) {
  constexpr int kDeepestExcerpt = 64;
  if (depth > kDeepestExcerpt) throw Error("bad hand-over record: an excerpt is too deep");
  return true;
}

}  // namespace

void convert_version_1(Routes& routes) try {
  for (std::string& text : routes.excerpts) {
    json excerpt = json::parse(text, check_excerpt_depth);
    each_of(excerpt, "listeners", [](json& listener) {
      for (const char* steps : {"pipeline", "reply_pipeline"}) each_of(listener, steps, convert_step);
    });
    text = excerpt.dump(-1, ' ', /*ensure_ascii=*/true);
  }
} catch (const json::exception& error) {
  throw Error("bad hand-over record: " + printable(error.what()));
}

void convert_version_1(json& document) {
  if (document.contains("sockets")) rename_field(document["sockets"], "knowledge", "state");
  if (document.contains("offer")) convert_offer(document["offer"]);
}

}  // namespace culvert::handover
