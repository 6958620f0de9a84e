#include "core/protocol/redis/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/base/hash.h"
#include "core/base/text.h"

namespace culvert::redis {
namespace {

constexpr size_t kLongestQuotedOption = 128;
constexpr size_t kRememberedSettings = 1024;

std::vector<std::string> values_of(Arguments arguments) {
  std::vector<std::string> values;
  std::string scratch;
  while (const std::optional<Argument> argument = arguments.next()) values.emplace_back(argument->value(scratch));
  return values;
}

std::string command_of(Bytes name, std::span<const std::string> values) {
  std::vector<Bytes> arguments{name};
  arguments.insert(arguments.end(), values.begin(), values.end());
  std::string command;
  append_command(arguments, command);
  return command;
}

bool is_option(Bytes value, Bytes name) {
  return std::ranges::equal(value.substr(0, value.find('\0')), name, {}, upper_case);
}

std::string set_name(const std::string& value, std::string& name) {
  if (std::ranges::any_of(value, [](char byte) { return byte < '!' || byte > '~'; })) {
    return "-ERR Client names cannot contain spaces, newlines or special characters.\r\n";
  }
  name = value;
  return {};
}

// An empty value would read as none, so a login has it as a space, which is no number either.
std::string setting(const std::string& value) { return value.empty() ? std::string(1, ' ') : value; }

// Redis 7.0 logs in even if a later option is wrong, so such a command must reach no shared connection.
std::string apply_hello(std::span<const std::string> values, Identity::Settings& settings, std::string& name) {
  settings.protocol = setting(values[0]);
  for (values = values.subspan(1); !values.empty();) {
    if (is_option(values[0], "AUTH") && values.size() > 2) {
      settings.auth = command_of("AUTH", values.subspan(1, 2));
      values = values.subspan(3);
    } else if (is_option(values[0], "SETNAME") && values.size() > 1) {
      if (std::string error = set_name(values[1], name); !error.empty()) return error;
      values = values.subspan(2);
    } else {
      return fmt::format("-ERR Syntax error in HELLO option '{}'\r\n",
                         printable(Bytes(values[0]).substr(0, kLongestQuotedOption)));
    }
  }
  return {};
}

}  // namespace

Identity::Identity(Settings settings, std::string name) : name_(std::move(name)) {
  if (settings == Settings()) return;
  thread_local std::array<std::weak_ptr<const Settings>, kRememberedSettings> recent;
  const uint64_t hash = mix(stable_hash(settings.auth) + stable_hash(settings.protocol + ' ' + settings.database));
  std::weak_ptr<const Settings>& known = recent[hash % recent.size()];
  settings_ = known.lock();
  if (!settings_ || *settings_ != settings) known = settings_ = std::make_shared<const Settings>(std::move(settings));
}

const Identity::Settings& Identity::settings() const {
  static const Settings kNone;
  return settings_ ? *settings_ : kNone;
}

bool Identity::is_changed_by(const Request& request) {
  const Role role = request.command->role;
  if (role != Role::auth && role != Role::hello && role != Role::select && role != Role::set_name) return false;
  const size_t count = request.arguments.count();
  if (role == Role::set_name) return count == 2;
  return count == 1 || (role == Role::auth && count == 2) || (role == Role::hello && count > 1);
}

std::string Identity::apply(const Request& request) {
  const std::vector<std::string> values = values_of(request.arguments);
  const Role role = request.command->role;
  Settings changed = settings();
  std::string name = name_;
  if (role == Role::auth) changed.auth = command_of("AUTH", values);
  if (role == Role::select) changed.database = setting(values[0]);
  std::string error = role == Role::hello      ? apply_hello(values, changed, name)
                      : role == Role::set_name ? set_name(values[1], name)
                                               : std::string();
  if (error.empty()) *this = Identity(std::move(changed), std::move(name));
  return error;
}

Login Identity::login(bool keeps_defaults) const {
  const auto is_set = [=](Bytes value, Bytes usual) { return !value.empty() && (keeps_defaults || value != usual); };
  const auto& [auth, protocol, database] = settings();
  Login requests;
  if (!auth.empty()) requests.push_back(auth);
  if (is_set(protocol, "2")) requests.push_back(command_of("HELLO", {&protocol, 1}));
  if (is_set(database, "0")) requests.push_back(command_of("SELECT", {&database, 1}));
  return requests;
}

void append_without_name(const Request& request, std::string& out) {
  std::vector<std::string> values = values_of(request.arguments);
  if (request.command->role == Role::hello) {
    std::vector<std::string> kept{values[0]};
    for (auto option = values.begin() + 1; option != values.end();) {
      const bool is_auth = is_option(*option, "AUTH");
      if (is_auth) kept = {values[0], option[0], option[1], option[2]};
      option += is_auth ? 3 : 2;
    }
    values = std::move(kept);
  }
  out += command_of(request.command->name, values);
}

}  // namespace culvert::redis
