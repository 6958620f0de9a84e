#pragma once

#include <string>
#include <vector>

namespace culvert {

// The search domains of resolv.conf(5). culvert walks them itself, as c-ares goes on to the next after some failures.
// It also reads them itself: c-ares no longer tells what it has read, and glibc shows only the first six.
struct DnsSearch {
  static DnsSearch of_system();  // with LOCALDOMAIN and RES_OPTIONS

  void read(const std::string& resolv_conf);
  std::vector<std::string> candidates(const std::string& name) const;  // in order, with no final dot

  std::vector<std::string> domains{};
  size_t ndots = 1;
};

}  // namespace culvert
