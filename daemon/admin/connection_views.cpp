#include "daemon/admin/connection_views.h"

#include <fmt/core.h>

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "daemon/admin/documents.h"
#include "daemon/admin/members.h"
#include "daemon/admin/views.h"

namespace culvert::admin {
namespace {

uint64_t id_of(const Json& connection) { return connection.at("id").get<uint64_t>(); }

double sort_key_of(const Json& connection, const std::string& order) {
  if (order == "buffered") return number_in(connection, "buffered_bytes");
  if (order == "bytes") return number_in(connection, "request_bytes") + number_in(connection, "reply_bytes");
  return number_in(connection, "request_byte_rate") + number_in(connection, "reply_byte_rate");
}

std::string without_port(const std::string& client) {
  if (client.starts_with('[')) return client.substr(1, client.find(']') - 1);
  return client.substr(0, client.rfind(':'));
}

struct ClientActivity : Activity {
  double buffered = 0;
};

}  // namespace

void add_rates(Json& now, const Json& before, double seconds) {
  std::unordered_map<uint64_t, const Json*> earlier;
  for (const Json& each : before) earlier.emplace(id_of(each), &each);
  const Json nothing = Json::object();
  for (Json& each : now) {
    const auto found = earlier.find(id_of(each));
    const auto rate = [&](const char* name) {
      return rate_of(found == earlier.end() ? nothing : *found->second, each, name, seconds);
    };
    each["request_byte_rate"] = rate("request_bytes");
    each["reply_byte_rate"] = rate("reply_bytes");
    each["message_rate"] = rate("request_messages") + rate("reply_messages");
  }
}

void sort_connections(Json& connections, const std::string& order) {
  std::vector<std::pair<double, Json>> keyed;
  for (Json& each : connections) {
    const double key = sort_key_of(each, order);
    keyed.emplace_back(key, std::move(each));
  }
  std::ranges::stable_sort(keyed, std::greater(), &std::pair<double, Json>::first);
  connections.clear();
  for (auto& entry : keyed) connections.push_back(std::move(entry.second));
}

std::string connections_text(const Json& connections, bool closed) {
  const auto any_has = [&connections](const char* name) {
    return std::ranges::any_of(connections, [name](const Json& each) { return !member_of(each, name).is_null(); });
  };
  const bool has_rates = any_has("message_rate");
  const bool has_stale = any_has("stale");
  std::vector<std::string_view> headings{">ID", "CLIENT", "LISTENER", "SERVER",  ">TIME",
                                         ">IN", ">OUT",   ">MSG IN",  ">MSG OUT"};
  if (has_rates) headings.insert(headings.end(), {">MSG/S", ">IN/S", ">OUT/S"});
  if (closed) {
    headings.insert(headings.end(), {"BY", "REASON", "DETAIL"});
  } else {
    headings.emplace_back(">BUFFERED");
  }
  if (has_stale) headings.emplace_back("STALE");
  Table table(headings);
  for (const Json& each : connections) {
    const auto size = [&each](const char* name) { return brief_size(number_in(each, name)); };
    const auto count = [&each](const char* name) { return brief_count(number_in(each, name)); };
    Lines cells{exact(each, "id"),
                text_in(each, "client"),
                text_in(each, "listener"),
                text_in(each, "server", "-"),
                brief_duration(number_in(each, "duration")),
                size("request_bytes"),
                size("reply_bytes"),
                count("request_messages"),
                count("reply_messages")};
    if (has_rates)
      cells.insert(cells.end(), {count("message_rate"), size("request_byte_rate"), size("reply_byte_rate")});
    if (closed) {
      cells.insert(cells.end(), {text_in(each, "closed_by"), text_in(each, "reason"), text_in(each, "detail")});
    } else {
      cells.push_back(size("buffered_bytes"));
    }
    if (has_stale) cells.push_back(text_in(each, "stale"));
    table.add(std::move(cells));
  }
  return joined(table.lines());
}

Table client_table(Json now, const Json& before, double seconds) {
  add_rates(now, before, seconds);
  std::unordered_set<uint64_t> known;
  for (const Json& each : before) known.insert(id_of(each));
  std::unordered_set<uint64_t> seen;  // one that ended between the two lists is in both
  std::map<std::pair<std::string, std::string>, ClientActivity> clients;
  for (const Json& each : now) {
    const bool is_open = !each.contains("reason");
    const bool is_new = !known.contains(id_of(each));
    if (!seen.insert(id_of(each)).second || !(is_open || is_new || sort_key_of(each, "rate") > 0)) continue;
    ClientActivity& client = clients[{without_port(text_in(each, "client")), text_in(each, "listener")}];
    client.open += is_open ? 1 : 0;
    client.accepts += is_new ? 1 / seconds : 0;
    client.messages += number_in(each, "message_rate");
    client.request_bytes += number_in(each, "request_byte_rate");
    client.reply_bytes += number_in(each, "reply_byte_rate");
    client.buffered += number_in(each, "buffered_bytes");
  }
  std::vector<std::pair<std::pair<std::string, std::string>, ClientActivity>> rows(clients.begin(), clients.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) {
    return std::tuple(row.second.bytes(), row.second.accepts, row.second.open);
  });
  Table table({"CLIENT", "LISTENER", ">OPEN", ">CONN/S", ">MSG/S", ">IN/S", ">OUT/S", ">BUFFERED"});
  for (const auto& [who, client] : rows) {
    table.add({who.first, who.second, fmt::format("{}", client.open), brief_count(client.accepts),
               brief_count(client.messages), brief_size(client.request_bytes), brief_size(client.reply_bytes),
               brief_size(client.buffered)});
  }
  return table;
}

}  // namespace culvert::admin
