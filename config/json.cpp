#include "config/json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "config/config.h"
#include "config/context.h"
#include "config/document.h"
#include "config/pipelines.h"
#include "config/upstreams.h"
#include "core/base/text.h"

namespace culvert::config {
namespace {

using Json = nlohmann::json;

// An excerpt has no use for an address, but a listener must have one.
constexpr const char* kPlaceholderAddress = "127.0.0.1:1";

// Beside a file's own keys, an excerpt has the text of each script that it names, by path.
constexpr const char* kScriptsKey = "scripts";

// U+0100, which stands for no byte.
constexpr std::string_view kUnquoted = "\xc4\x80";

std::string widened(std::string_view bytes) {
  std::string utf8;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) utf8 += static_cast<char>(0xc0 | byte >> 6);
    utf8 += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
  }
  return utf8;
}

// `utf8` is valid.
std::string narrowed(std::string_view utf8) {
  std::string bytes;
  for (size_t i = 0; i < utf8.size(); ++i) {
    const auto lead = static_cast<uint8_t>(utf8[i]);
    if (lead > 0xc3) throw std::invalid_argument("a character is above U+00FF");
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (utf8[++i] & 0x3f));
  }
  return bytes;
}

std::string dumped(const Json& json) { return json.dump(-1, ' ', /*ensure_ascii=*/true); }

Json json_of(const Entry& entry, const Context& context) {
  const Node& node = *entry.node;
  Json json;
  if (node.kind == Node::Kind::scalar) {
    const auto respelled = context.respelled.find(&entry);
    json = std::string(context.unquoted.contains(&node) ? kUnquoted : "") +
           widened(respelled == context.respelled.end() ? node.text : respelled->second);
  } else if (node.kind == Node::Kind::list) {
    json = Json::array();
    for (const Entry& item : node.entries) json.push_back(json_of(item, context));
  } else if (node.kind == Node::Kind::map) {
    json = Json::object();
    for (const Entry& member : node.entries) json[widened(member.key)] = json_of(member, context);
  }
  return json;
}

Node* node_of(const Json& json, Tree& tree, size_t depth) {
  if (depth > kDeepestNesting) throw std::invalid_argument("it is nested too deeply");
  Node& node = tree.nodes.emplace_back();
  if (json.is_structured()) {
    node.kind = json.is_array() ? Node::Kind::list : Node::Kind::map;
    for (const auto& member : json.items()) {
      node.entries.push_back(
          {.key = json.is_array() ? "" : narrowed(member.key()), .node = node_of(member.value(), tree, depth + 1)});
    }
  } else if (!json.is_null()) {
    node.kind = Node::Kind::scalar;
    const auto text = json.get<std::string>();
    node.is_unquoted = text.starts_with(kUnquoted);
    node.text = narrowed(std::string_view(text).substr(node.is_unquoted ? kUnquoted.size() : 0));
  }
  return &node;
}

// Replaces each piece that schema::shared() marked by a reference to it.
void hoist_shared(Json& json, Json& definitions) {
  if (!json.is_structured()) return;
  for (Json& child : json) hoist_shared(child, definitions);
  if (!json.is_object() || !json.contains("shared")) return;
  const auto name = json["shared"].get<std::string>();
  definitions[name] = std::move(json["as"]);
  json.erase("shared");
  json.erase("as");
  json["$ref"] = "#/$defs/" + name;
}

}  // namespace

std::string json_string(std::string_view bytes) { return dumped(widened(bytes)); }

std::string source_of(const Value& value) { return dumped(json_of(value.entry(), value.context())); }

std::string source_of(const Fields& fields, std::initializer_list<std::string_view> keys) {
  Json json = Json::object();
  for (const std::string_view key : keys) {
    if (fields.has(key)) json[std::string(key)] = json_of(fields.at(key).entry(), fields.map().context());
  }
  return dumped(json);
}

std::string excerpt(const std::string& listener, const ConnectionSpec& connection, const RouteSpec& route,
                    const std::vector<std::shared_ptr<const UpstreamSpec>>& upstreams) {
  try {
    Json document;
    Json& settings = document["listeners"][widened(listener)] = Json::parse(connection.source);
    settings.update(Json::parse(route.source));
    if (!decodes(route)) {
      // They are there for the listener's other routes.
      settings.erase("frame_timeout");
      settings.erase("on_bad_frame");
    }
    const auto add_script = [&document](const ScriptRef& script) {
      Json& text = document[kScriptsKey][widened(script.spec->path)];
      if (text.is_null()) text = widened(*script.spec->text);
    };
    std::ranges::for_each(route.scripts, add_script);
    std::map<std::string, std::vector<const OutletSpec*>> outlets;
    for (const OutletSpec& outlet : route.outlets) outlets[outlet.upstream].push_back(&outlet);
    for (const auto& upstream : upstreams) {
      if (is_implicit(upstream->name)) continue;
      Json& copy = document["upstreams"][widened(upstream->name)] = Json::parse(upstream->source);
      const auto* key = upstream->key ? std::get_if<FieldDefinition>(&*upstream->key) : nullptr;
      if (const auto* function = std::get_if<ScriptFunctionSpec>(key)) add_script(function->script);
      copy.erase("health");
      // A reload may have given the upstream settings that this older route cannot be paired with.
      for (const OutletSpec* outlet : outlets[upstream->name]) {
        const bool takes_key =
            outlet->role != OutletSpec::Role::mirror && (outlet->mode != Mode::connection || outlet->is_keyed);
        if (!takes_key) copy.erase("key");
        if (outlet->shares_links()) copy.erase("proxy_protocol");
        // It can dial none of those servers, so one that never connects stands for them.
        if (outlet->shares_links() && upstream->has_same_port) copy = {{"servers", "unix:/dev/null"}};
        if (!outlet->shares_links() || !outlet->is_one_way()) copy.erase("queue");
      }
    }
    return dumped(document);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("cannot make an excerpt: {}", error.what()));
  }
}

LoadedSpec load_excerpt(std::string_view text) {
  Faults faults("excerpt");
  Tree tree;
  ScriptTexts scripts;
  try {
    Json document = Json::parse(text);
    for (const auto& script : document[kScriptsKey].items()) {
      scripts[narrowed(script.key())] = std::make_shared<std::string>(narrowed(script.value().get<std::string>()));
    }
    document.erase(kScriptsKey);
    for (Json& listener : document.at("listeners")) listener["listen"] = kPlaceholderAddress;
    tree.root.node = node_of(document, tree, 0);
  } catch (const std::exception& error) {
    throw Error(faults.describe({}, printable(error.what())));
  }
  Context context{
      .faults = faults, .folders = {"/"}, .origin = Origin::excerpt, .scripts = ScriptFiles(std::move(scripts))};
  return read_document(tree, context);
}

std::string json_schema() {
  Json json = Json::parse(document_schema());
  Json definitions;
  hoist_shared(json, definitions);
  json["$schema"] = "https://json-schema.org/draft/2020-12/schema";
  json["$defs"] = std::move(definitions);
  json["title"] = "culvert configuration";
  json["patternProperties"]["^x-"]["description"] = "Ignored. A place for anchors.";
  return json.dump(1) + "\n";
}

}  // namespace culvert::config
