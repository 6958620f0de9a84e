#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tests/support/certificates.h"

// The configuration files that a source tree gives its users to read or copy.
namespace culvert::test {

struct PublishedConfig {
  std::filesystem::path origin;
  std::string yaml;
};

std::vector<PublishedConfig> example_configs(const std::filesystem::path& root);
// The whole files in the README, the docs and the man page.
std::vector<PublishedConfig> manual_configs(const std::filesystem::path& root);
// Those of the package, the image and the manifests, which load as they are.
std::vector<PublishedConfig> shipped_configs(const std::filesystem::path& root);

// By name, the scripts that a page of the manual shows: its Lua blocks whose first line is `-- NAME.lua`.
std::map<std::string, std::string> scripts_in(const std::filesystem::path& page);

// Whatever PEM file `yaml` names becomes one of `site`, and each variable with no default gets a value.
std::string filled_in(std::string yaml, const Certificate& site);

}  // namespace culvert::test
