#pragma once

#include <stdexcept>
#include <string>

namespace culvert::sim {

// `promise` completes the sentence "It breaks the promise that ...".
inline void require(bool holds, const char* promise) {
  if (!holds) throw std::runtime_error(promise);
}

inline void require_of(bool holds, const char* promise, const std::string& what) {
  if (!holds) throw std::runtime_error(promise + (": " + what));
}

}  // namespace culvert::sim
