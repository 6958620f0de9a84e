#pragma once

#include <span>
#include <string_view>

namespace culvert::admin {

struct PageFile {
  std::string_view name;
  const char* type;
  std::string_view content;
};

// The files of daemon/http/page, which embed_page.cmake builds into the binary.
std::span<const PageFile> page_files();

}  // namespace culvert::admin
