#include "options.h"

#include <map>
#include <variant>

#include "fail.h"

namespace load {
namespace {

void assign(std::string* option, const std::string& value) { *option = value; }
void assign(size_t* option, const std::string& value) { *option = std::stoul(value); }
void assign(bool* option, const std::string& value) { *option = std::stoul(value) != 0; }

void assign(Reads* option, const std::string& value) {
  const std::map<std::string, Reads> ways{
      {"once", Reads::once}, {"until_short", Reads::until_short}, {"until_blocked", Reads::until_blocked}};
  if (!ways.contains(value)) fail("no such way to read: " + value);
  *option = ways.at(value);
}

}  // namespace

Options parse_options(std::span<char*> words) {
  Options options;
  const std::map<std::string, std::variant<std::string*, size_t*, bool*, Reads*>> members{
      {"proxy", &options.proxy},
      {"servers", &options.servers},
      {"tape", &options.tape},
      {"connections", &options.connections},
      {"depth", &options.depth},
      {"sip", &options.sip},
      {"rest", &options.rest},
      {"reads", &options.reads},
      {"churn", &options.churn},
      {"waits", &options.waits},
      {"steady", &options.steady},
      {"laps", &options.laps},
      {"timed", &options.timed},
      {"dns", &options.dns},
      {"pem", &options.pem},
      {"tls_version", &options.tls_version},
      {"client_tls", &options.client_tls},
      {"server_tls", &options.server_tls},
      {"resume", &options.resume}};
  for (const std::string word : words) {
    const size_t equals = word.find('=');
    const auto member = members.find(word.substr(0, equals));
    if (equals == std::string::npos || member == members.end()) fail("no such option: " + word);
    std::visit([&](auto* option) { assign(option, word.substr(equals + 1)); }, member->second);
  }
  if (options.proxy.empty() || options.servers.empty() || options.tape.empty()) {
    fail("usage: load proxy=ADDRESS servers=ADDRESS[,ADDRESS]... tape=TAPE [NAME=VALUE]...");
  }
  return options;
}

}  // namespace load
