#pragma once

#include "config/value.h"
#include "core/base/time.h"

namespace culvert::config {

Type<std::string> any_text();
Type<std::string> text();  // not empty
Type<std::string> regex();
Type<bool> boolean();
Type<int64_t> integer(int64_t least, int64_t most);
Type<size_t> size(size_t least, size_t most);
Type<std::string> any_bytes();
Type<std::string> bytes();  // not empty

Type<Duration> period();        // more than zero
Type<Duration> timeout();       // more than zero, or off for kOff
Type<Duration> delay_or_off();  // zero or more, or off for kOff
Type<Duration> delay();         // zero or more, or off for zero

}  // namespace culvert::config
