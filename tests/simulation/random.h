#pragma once

#include <initializer_list>
#include <random>

namespace culvert::sim {

// The only source of chance in a run. It uses no standard distribution, since those differ between libraries.
class Random : public std::mt19937_64 {
 public:
  using std::mt19937_64::mt19937_64;

  size_t below(size_t limit) { return (*this)() % limit; }
  bool one_in(size_t odds) { return below(odds) == 0; }

  template <class Value>
  Value pick(std::initializer_list<Value> choices) {
    return choices.begin()[below(choices.size())];
  }
};

}  // namespace culvert::sim
