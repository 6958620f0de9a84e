#pragma once

#include <stdexcept>

namespace culvert::sim {

// `promise` completes the sentence "It breaks the promise that ...".
inline void require(bool holds, const char* promise) {
  if (!holds) throw std::runtime_error(promise);
}

}  // namespace culvert::sim
