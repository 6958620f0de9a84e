#pragma once

#include <boost/crc.hpp>

#include "core/base/bytes.h"

namespace culvert {

using ModbusCrc = boost::crc_optimal<16, 0x8005, 0xffff, 0, true, true>;

// It is 0 over a frame that ends in its own CRC.
inline uint16_t modbus_crc(Bytes bytes) {
  ModbusCrc crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

}  // namespace culvert
