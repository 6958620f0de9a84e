#include "core/runtime/dns_search.h"

#include <resolv.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

namespace culvert {
namespace {

std::string without_final_dot(std::string name) {
  if (name.ends_with('.')) name.pop_back();
  return name;
}

}  // namespace

DnsSearch DnsSearch::of_system() {
  DnsSearch search;
  char own_name[HOST_NAME_MAX + 1] = {};
  gethostname(own_name, HOST_NAME_MAX);
  if (const char* dot = std::strchr(own_name, '.')) search.read(std::string("domain ") + (dot + 1));
  std::ostringstream file;
  file << std::ifstream(_PATH_RESCONF).rdbuf();
  search.read(file.str());
  if (const char* list = std::getenv("LOCALDOMAIN")) search.read(std::string("search ") + list);
  if (const char* options = std::getenv("RES_OPTIONS")) search.read(std::string("options ") + options);
  return search;
}

void DnsSearch::read(const std::string& resolv_conf) {
  constexpr std::string_view kDots = "ndots:";
  std::istringstream lines(resolv_conf);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line.substr(0, line.find_first_of("#;")));
    std::string keyword;
    words >> keyword;
    const bool lists_domains = keyword == "search" || keyword == "domain";
    if (lists_domains) domains.clear();
    for (std::string word; words >> word;) {
      if (lists_domains && word != ".") domains.push_back(without_final_dot(word));
      if (keyword == "options" && word.starts_with(kDots)) ndots = std::strtoul(&word[kDots.size()], nullptr, 10);
    }
  }
}

std::vector<std::string> DnsSearch::candidates(const std::string& name) const {
  if (name.ends_with('.')) return {without_final_dot(name)};
  std::vector<std::string> names;
  names.reserve(domains.size() + 1);
  for (const std::string& domain : domains) names.push_back(name + "." + domain);
  const bool is_qualified = static_cast<size_t>(std::ranges::count(name, '.')) >= ndots;
  names.insert(is_qualified ? names.begin() : names.end(), name);
  return names;
}

}  // namespace culvert
