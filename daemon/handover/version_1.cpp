#include "daemon/handover/version_1.h"

namespace culvert::handover {
namespace {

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

void convert_connection(json& connection) { rename_field(connection, "greeting", "handshake"); }

void convert_offer(json& offer) {
  rename_field(offer, "parcel", "batch");
  if (offer.contains("batch")) each_of(offer["batch"], "connections", convert_connection);
}

}  // namespace

void convert_version_1(json& document) {
  if (document.contains("sockets")) rename_field(document["sockets"], "knowledge", "state");
  if (document.contains("offer")) convert_offer(document["offer"]);
}

}  // namespace culvert::handover
