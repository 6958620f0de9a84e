#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The commands that talk to a daemon. Each prints its result or the cause of failure, and returns the exit status.
namespace culvert::admin {

// Which daemon. Leave both empty when neither flag was given.
struct Target {
  std::string socket{};
  std::string config{};
};

struct StatusOptions {
  bool json = false;
};

struct TopOptions {
  bool clients = false;
};

struct ConnectionsOptions {
  std::string client{};  // an IP address
  std::string listener{};
  bool stale = false;
  bool closed = false;
  bool json = false;
  std::string sort{};   // as for sort_connections()
  std::string close{};  // an id, or `all`
};

struct ServerOptions {
  std::string upstream{};
  std::string address{};
};

struct DrainOptions {
  ServerOptions server{};
  bool wait = false;
  bool close = false;
};

struct TapOptions {
  std::string listener{};
  std::string client{};  // an IP address
  std::optional<uint64_t> count{};
  bool payload = false;
  bool raw = false;
  bool dropped = false;
};

int reload(const Target& target);
int upgrade(const Target& target);
int health(const Target& target);  // 0 if the daemon answers and is ready
int status(const Target& target, const StatusOptions& options);
int top(const Target& target, const TopOptions& options);
int connections(const Target& target, const ConnectionsOptions& options);
int drain(const Target& target, const DrainOptions& options);
int enable(const Target& target, const ServerOptions& options);
int tap(const Target& target, const TapOptions& options);

}  // namespace culvert::admin
