#pragma once

#include <cstdint>
#include <string>

namespace culvert::test {

// A port that nothing listens on, reserved against other tests until this process ends.
uint16_t free_port();
uint16_t free_port_range(uint16_t count);                         // the first of so many in a row
std::string free_address(const std::string& host = "127.0.0.1");  // HOST:PORT; write IPv6 as [::1]
std::string port_of(const std::string& address);

}  // namespace culvert::test
