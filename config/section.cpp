#include "config/section.h"

#include <fmt/format.h>

#include "config/context.h"

namespace culvert::config {

std::string unknown(std::string_view noun, std::string_view word, std::span<const std::string_view> known) {
  const std::string start = fmt::format("unknown {} {}", noun, quote(word));
  if (word.find(':') != std::string_view::npos) return start + "; a colon needs a space after it";
  if (const std::string_view meant = nearest(word, known); !meant.empty()) {
    return fmt::format("{}; did you mean \"{}\"?", start, meant);
  }
  return known.empty() ? start + "; there are no options here"
                       : fmt::format("{}; expected {}", start, alternatives(known));
}

Fields::Fields(const Value& map, std::span<const KeyInfo> keys) : map_(map), fields_(keys.size()) {
  names_.reserve(keys.size());
  for (const KeyInfo& key : keys) names_.push_back(key.name);
  if (!map.is(Node::Kind::map)) {
    map.fail_expecting(keys.empty() ? "no options" : fmt::format("a map, such as {{{}: ...}}", keys.front().name));
  }
  std::vector<Value> strangers;
  for (const Value& member : map.members({})) {
    if (const size_t index = index_of(member.name()); index < fields_.size()) {
      fields_[index].value = member;
    } else {
      strangers.push_back(member);
    }
  }
  for (const Value& member : strangers) refuse_unknown(member);
  for (const KeyInfo& key : keys) {
    if (key.need == Need::required && !has(key.name)) refuse(key.name, fmt::format("\"{}\" is missing", key.name));
  }
}

void Fields::refuse_unknown(const Value& member) {
  sound_ = false;
  map_.context().faults.add(member.entry().at, unknown("key", member.name(), names_));
  const std::string_view word = member.name().substr(0, member.name().find(':'));
  const size_t meant = index_of(nearest(word, names_));
  if (meant == fields_.size() || fields_[meant].value) return;
  // What is nested under a misspelt key is still read, for its own faults and for what refers to it.
  fields_[meant].faulty = true;
  if (member.is(Node::Kind::map) || member.is(Node::Kind::list)) fields_[meant].value = member;
}

size_t Fields::index_of(std::string_view key) const { return std::ranges::find(names_, key) - names_.begin(); }

bool Fields::has(std::string_view key) const { return fields_.at(index_of(key)).value || !sound(key); }

bool Fields::sound(std::string_view key) const { return !fields_.at(index_of(key)).faulty; }

const Value& Fields::at(std::string_view key) const {
  const std::optional<Value>& value = fields_.at(index_of(key)).value;
  return value ? *value : map_;
}

void Fields::refuse(std::string_view key, std::string_view cause) {
  attempt(key, [&] { at(key).fail(cause); });
}

void Fields::attempt(std::string_view key, const std::function<void()>& work) {
  if (at(key).attempt(work)) return;
  fields_.at(index_of(key)).faulty = true;
  sound_ = false;
}

void Fields::read(const std::function<void(size_t, const Value&)>& store) {
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (fields_[i].value) attempt(names_[i], [&] { store(i, *fields_[i].value); });
  }
}

std::pair<size_t, Value> choose_variant(const Value& value, std::string_view noun,
                                        std::span<const std::string_view> names, std::string_view beside) {
  const auto find = [&](std::string_view name, Position at) -> size_t {
    const auto found = std::ranges::find(names, lower(name));
    if (found == names.end()) value.context().faults.fail(at, unknown(noun, name, names));
    return found - names.begin();
  };
  if (value.is(Node::Kind::scalar)) {
    const size_t index = find(value.text(), value.position());
    return {index, Value(value.entry(), names[index], value.context()).as_empty_map()};
  }
  std::vector<Value> members = value.members(fmt::format("a {}", noun));
  const auto is_beside = [beside](const Value& member) { return !beside.empty() && lower(member.name()) == beside; };
  if (std::erase_if(members, is_beside) == 1 && members.empty()) {
    value.fail(fmt::format("\"{}\" needs a {} beside it, with no dash of its own", beside, noun));
  }
  if (members.empty()) value.fail(fmt::format("expected a {}", noun));
  for (const Value& member : members) {
    if (members.size() == 1 || beside.empty() || nearest(member.name(), {&beside, 1}).empty()) continue;
    value.context().faults.fail(member.entry().at, unknown("key", member.name(), {&beside, 1}));
  }
  const Value& options = members.front();
  const size_t index = find(options.name(), options.entry().at);
  if (members.size() > 1) {
    value.context().faults.fail(
        members[1].entry().at,
        fmt::format("{} stands beside {}; write each {} by itself, with its options indented under it or in {{...}}",
                    quote(members[1].name()), quote(options.name()), noun));
  }
  return {index, options.is(Node::Kind::null) ? options.as_empty_map() : options};
}

namespace schema {
namespace {

std::string properties(std::span<const KeyInfo> keys) {
  std::vector<std::string> rows;
  for (const KeyInfo& key : keys) {
    rows.push_back(
        fmt::format(R"("{}":{{"description":{:?},{})", key.name, key.description, key.schema.text().substr(1)));
  }
  return fmt::format(R"("type":"object","additionalProperties":false,"properties":{{{}}})", fmt::join(rows, ","));
}

}  // namespace

Schema object(const std::vector<KeyInfo>& keys) {
  return Schema([keys] {
    std::vector<std::string> required;
    for (const KeyInfo& key : keys) {
      if (key.need == Need::required) required.push_back(fmt::format("\"{}\"", key.name));
    }
    if (required.empty()) return fmt::format("{{{}}}", properties(keys));
    return fmt::format(R"({{{},"required":[{}]}})", properties(keys), fmt::join(required, ","));
  });
}

Schema variants(const std::vector<KeyInfo>& choices, const std::optional<KeyInfo>& beside) {
  return Schema([choices, beside] {
    std::vector<std::string_view> names;
    std::vector<KeyInfo> nullable = choices;
    for (KeyInfo& choice : nullable) {
      names.push_back(choice.name);
      choice.schema = any_of(choice.schema, R"({"type":"null"})");
    }
    std::string count = R"("minProperties":1,"maxProperties":1)";
    if (beside) {
      nullable.push_back(*beside);
      count = fmt::format(R"("if":{{"required":["{}"]}},"then":{{"minProperties":2,"maxProperties":2}},"else":{{{}}})",
                          beside->name, count);
    }
    const std::string map = fmt::format("{{{},{}}}", properties(nullable), count);
    return any_of(or_variable(words(names)), map).text();
  });
}

}  // namespace schema
}  // namespace culvert::config
