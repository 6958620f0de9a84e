#pragma once

#include <algorithm>
#include <boost/circular_buffer.hpp>

namespace culvert {

// A queue that allocates nothing while it is unused, nor once it has reached its working size.
template <class T>
using Ring = boost::circular_buffer<T>;

template <class T>
void push_back(Ring<T>& ring, T value) {
  if (ring.full()) ring.set_capacity(std::max<size_t>(2 * ring.capacity(), 8));
  ring.push_back(std::move(value));
}

}  // namespace culvert
