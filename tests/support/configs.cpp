#include "tests/support/configs.h"

namespace culvert::test {
namespace {

std::string after_comma(const std::string& keys) { return keys.empty() ? "" : ", " + keys; }

}  // namespace

std::string config_with(const ConfigParts& parts) {
  std::string config = parts.top + "\nlisteners:\n  main: {listen: '@main'" + after_comma(parts.listener);
  if (!parts.pipeline.empty()) config += ", pipeline: " + parts.pipeline;
  config += "}\n";
  if (parts.servers.empty()) return config;
  std::string servers;
  for (const std::string& server : parts.servers) servers += after_comma(server);
  return config + "upstreams:\n  pool: {servers: [" + servers.substr(2) + "]" + after_comma(parts.upstream) + "}\n";
}

std::string lines_in_mode(const std::string& mode, const std::string& stages, const std::string& to) {
  const std::string match = mode == "multiplex" ? ", match: order" : "";
  return "[decode: line" + after_comma(stages) + ", forward: {to: " + to + ", mode: " + mode + match + "}]";
}

std::string who_answers(Socket& client, const std::string& line) {
  const std::string answer = client.ask(line + "\n");
  return answer.substr(0, answer.find(' '));
}

std::string who_answers(const Culvert& culvert, const std::string& from) {
  Socket client = culvert.connect("main", from);
  return who_answers(client);
}

Tally tally(const Culvert& culvert, int clients) {
  Tally counts;
  while (clients-- > 0) ++counts[who_answers(culvert)];
  return counts;
}

}  // namespace culvert::test
