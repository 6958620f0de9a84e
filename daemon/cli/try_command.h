#pragma once

#include <optional>
#include <string>

namespace culvert {

struct Spec;

struct TryOptions {
  std::string listener;
  bool replies = false;
  bool show = false;
  std::optional<size_t> route;  // counted from 1
  std::string to;               // an upstream, or "client"
  std::string client = "127.0.0.1";
  std::string sni;
  std::string client_name;
};

// `culvert try`: runs standard input through a listener's pipeline to standard output. Returns the exit status.
int try_pipeline(const Spec& spec, const TryOptions& options);

}  // namespace culvert
