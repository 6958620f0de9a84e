#include "daemon/http/public_status.h"

namespace culvert::admin {
namespace {

// In a shape, an object lists the members that pass, or has "*" for members that are named by the file. An array has
// the shape of its items. Null stands for a value with no parts.
Json shape_with(std::initializer_list<const char*> values, Json::object_t parts = {}) {
  for (const char* name : values) parts[name] = nullptr;
  return parts;
}

Json shape_of_list(Json item) { return Json::array({std::move(item)}); }
Json shape_of_map(Json member) { return Json::object({{"*", std::move(member)}}); }

Json public_shape() {
  const Json counts = shape_of_map(nullptr);
  const Json steps =
      shape_of_list(shape_with({"position", "kind", "detail", "when", "upstream", "mode", "messages", "ended"}));
  const Json route = shape_with({"route", "when", "connections"}, {{"steps", steps}, {"reply_steps", steps}});
  const Json listener = shape_with(
      {"listen", "connections", "accepted", "stale_connections", "request_bytes", "reply_bytes", "request_messages",
       "reply_messages", "bad_frames", "stray_bytes", "dropped", "answered", "unset", "keyless"},
      {{"closed", counts}, {"routes", shape_of_list(route)}});
  const Json server =
      shape_with({"name", "address", "host", "state", "weight", "backup", "active", "connections", "connects",
                  "connect_failures", "max_connections", "messages", "bytes", "backlog_bytes", "last_error_at"},
                 {{"reply_seconds", shape_with({"p50", "p99"})}});
  const Json upstream =
      shape_with({"dns_failing", "lost", "last_lost_at", "retried", "queued", "waiting", "waiting_clients"},
                 {{"lost_by_reason", counts}, {"servers", shape_of_list(server)}});
  return shape_with(
      {"version", "pid", "ready", "uptime", "reloads", "failed_reloads", "last_reload", "last_reload_failed",
       "upgrades", "failed_upgrades", "lost_log_lines", "buffered_bytes", "memory_limit", "stale_connections"},
      {{"old_engines", shape_of_list(shape_with({"pid", "version", "connections"}))},
       {"workers", shape_of_list(shape_with({"cpu", "connections", "cpu_time"}))},
       {"certificates", shape_of_map(shape_with({"expires"}))},
       {"listeners", shape_of_map(listener)},
       {"upstreams", shape_of_map(upstream)}});
}

void trim_to_shape(Json& value, const Json& shape) {
  if (value.is_primitive() && shape.is_null()) return;
  if (value.type() != shape.type()) {
    value = nullptr;
  } else if (value.is_array()) {
    for (Json& item : value) trim_to_shape(item, shape.front());
  } else {
    const auto any = shape.find("*");
    for (auto member = value.begin(); member != value.end();) {
      const auto listed = any != shape.end() ? any : shape.find(member.key());
      if (listed == shape.end()) {
        member = value.erase(member);
      } else {
        trim_to_shape(*member++, *listed);
      }
    }
  }
}

}  // namespace

Json public_status(Json status) {
  status["last_reload_failed"] = !status["last_reload_error"].is_null();
  for (Json& upstream : status["upstreams"]) upstream["dns_failing"] = !upstream["dns_error"].is_null();
  static const Json kShape = public_shape();
  trim_to_shape(status, kShape);
  return status;
}

}  // namespace culvert::admin
