#pragma once

#include <array>
#include <map>
#include <optional>

#include "daemon/admin/views.h"

namespace culvert::admin {

struct ScreenSize {
  size_t columns = 80;
  size_t rows = 24;
};

// What `top` shows: the latest overview, and graphs of those before it.
class Dashboard {
 public:
  void add(Overview overview);
  void set_clients(Table clients) { clients_ = std::move(clients); }  // shown in place of the other tables
  void set_problem(const std::string& problem);                       // shown until the next add()
  Lines draw(ScreenSize size) const;                                  // never more than fits

 private:
  using History = std::vector<double>;

  Lines graphs(ScreenSize size) const;
  Table listeners() const;

  Overview latest_;
  std::optional<Table> clients_;
  std::string problem_;
  std::array<History, 4> totals_;
  std::map<std::string, History> listener_bytes_;
};

}  // namespace culvert::admin
