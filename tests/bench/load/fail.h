#pragma once

#include <openssl/err.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace load {

[[noreturn]] inline void fail(const std::string& what) {
  std::fprintf(stderr, "load: %s (errno: %s)\n", what.c_str(), std::strerror(errno));
  ERR_print_errors_fp(stderr);
  std::exit(1);
}

}  // namespace load
