#pragma once

#include <memory>

#include "core/protocol/redis/request.h"
#include "core/protocol/session.h"

namespace culvert::redis {

// What a client has told its server about itself. Each part is empty until it has been set.
class Identity {
 public:
  struct Settings {
    std::string auth{};  // the whole command
    std::string protocol{};
    std::string database{};

    bool operator==(const Settings&) const = default;
  };

  Identity() = default;
  Identity(Settings settings, std::string name);

  // These take AUTH, HELLO, SELECT or CLIENT SETNAME. The first says whether the command would change anything if it
  // succeeded, and is false for one with the wrong number of arguments. The second makes that change, unless it returns
  // the error reply that the command must get.
  static bool is_changed_by(const Request& request);
  std::string apply(const Request& request);

  Login login(bool keeps_defaults) const;
  bool speaks_resp3() const { return settings().protocol == "3"; }
  const Settings& settings() const;
  const std::string& name() const { return name_; }

 private:
  std::shared_ptr<const Settings> settings_;  // most clients have the same, so they share one copy
  std::string name_;
};

// Appends the command without the name that it may give, so that it leaves a connection with that login as it is.
void append_without_name(const Request& request, std::string& out);

}  // namespace culvert::redis
