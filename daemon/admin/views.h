#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "daemon/admin/layout.h"

// The daemon's documents, as people read them.
namespace culvert::admin {

// Rates are for a second, and messages count both ways.
struct Activity {
  double open = 0;
  double accepts = 0;
  double messages = 0;
  double request_bytes = 0;
  double reply_bytes = 0;

  double bytes() const { return request_bytes + reply_bytes; }
};

struct ListenerView {
  std::string name{};
  std::string listen{};
  Activity activity{};
  double accepted = 0;
  double faults = 0;  // connections that ended for any reason but `closed`
};

struct ServerView {
  bool up = false;
  double bytes = 0;  // sent to it in a second
  std::string upstream{};
  std::string name = "-";
  std::string label = "-";  // its name, with its address or host
  Lines state{};
  Lines totals{};
  Lines activity{};
};

// A status document, with rates taken from an earlier one.
struct Overview {
  Lines summary{};
  Lines alarms{};  // of what is lost, waits or is stale
  Activity total{};
  std::vector<ListenerView> listeners{};
  std::vector<ServerView> servers{};
  Table steps{{}};
  Table workers{{">WORKER", ">CPU", ">OPEN", ">LOAD"}};
  Table certificates{{"CERTIFICATE", "EXPIRES"}};
  std::vector<double> loads{};  // of each worker, from 0 to 1
};

// Each shows more than the one before.
enum class ServerDetail : uint8_t { names, addresses, totals };

Overview overview_of(const nlohmann::json& before, const nlohmann::json& now);
Table server_table(const std::vector<ServerView>& servers, ServerDetail detail);

std::string status_text(const Overview& overview);

}  // namespace culvert::admin
