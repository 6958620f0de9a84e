#include "config/config.h"

#include <fmt/format.h>

#include <set>

#include "config/addresses.h"
#include "config/document.h"
#include "config/includes.h"
#include "config/json.h"
#include "config/read_file.h"
#include "core/base/text.h"

namespace culvert::config {
namespace {

constexpr std::string_view kPlainName = "default";

std::filesystem::path full_path(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path full = std::filesystem::absolute(path, error);
  if (error) throw Error(fmt::format("{}: cannot find its folder: {}", printable(path.string()), error.message()));
  return absolute_path(full, {});
}

template <class Parse>
auto flag_address(std::string_view flag, std::string_view text, Parse parse) {
  try {
    return parse(text, full_path("."));
  } catch (const std::invalid_argument& error) {
    throw Error(fmt::format("{}: {}", flag, error.what()));
  }
}

}  // namespace

LoadedSpec load_file(const std::filesystem::path& file) { return load_text(read_file(file), file); }

LoadedSpec load_text(std::string_view yaml, const std::filesystem::path& file) {
  const std::filesystem::path full = full_path(file);
  Faults faults(file.string());
  Context context{.faults = faults, .folders = {full.parent_path()}};
  try {
    Tree tree = parse_yaml(yaml, faults);
    expand_variables(*tree.root.node, tree, faults);
    read_includes(tree, file, context);
    LoadedSpec spec = read_document(tree, context);
    spec.files.insert(spec.files.begin(), full);
    return spec;
  } catch (const Reported&) {
    faults.raise({context.files.begin(), context.files.end()}, context.listings);
  }
}

LoadedSpec plain_proxy(const std::string& listen, const std::vector<std::string>& to) {
  const AddressRange range = flag_address("--listen", listen, parse_listen_range);
  if (to.empty()) throw Error("--to: at least one server is needed");
  std::set<Address> seen;
  std::vector<std::string> servers;
  for (const std::string& written : to) {
    const Address server = flag_address("--to", written, parse_server_address);
    if (!seen.insert(server).second) throw Error(fmt::format("--to: {} is given twice", quote(written)));
    servers.push_back(json_string(server.to_string()));
  }
  LoadedSpec spec = load_excerpt(fmt::format(
      R"({{"listeners":{{"{0}":{{"pipeline":[{{"forward":{{"to":"{0}"}}}}]}}}},"upstreams":{{"{0}":{{"servers":[{1}]}}}}}})",
      kPlainName, fmt::join(servers, ",")));
  const auto listener = std::make_shared<ListenerSpec>(*spec.listeners.front());
  listener->listen = {range};
  spec.listeners = {listener};
  return spec;
}

std::optional<std::filesystem::path> admin_socket_of(const std::filesystem::path& file) {
  try {
    Faults ignored("");
    Tree tree = parse_yaml(read_file(file), ignored);
    const Entry* admin = tree.root.node->find("admin");
    const Entry* socket = admin == nullptr ? nullptr : admin->node->find("socket");
    if (socket == nullptr) return std::nullopt;
    expand_variables(*socket->node, tree, ignored);
    if (socket->node->kind != Node::Kind::scalar) return std::nullopt;
    return parse_socket_path(socket->node->text, full_path(file).parent_path()).name;
  } catch (...) {
    return std::nullopt;
  }
}

}  // namespace culvert::config
