#pragma once

#include <filesystem>

#include "config/value.h"
#include "core/base/cidr.h"
#include "core/net/address_range.h"

namespace culvert::config {

// These throw std::invalid_argument with the cause. A relative socket path is taken from `folder`.
Address parse_listen_address(std::string_view text, const std::filesystem::path& folder);
AddressRange parse_listen_range(std::string_view text, const std::filesystem::path& folder);
Address parse_server_address(std::string_view text, const std::filesystem::path& folder);

// `..` stays, since a symlink before it decides what it means.
std::filesystem::path absolute_path(const std::filesystem::path& path, const std::filesystem::path& folder);

// `admin.socket`, with or without unix: before it.
Address parse_socket_path(std::string_view text, const std::filesystem::path& folder);

// These refuse an address that something else in the file listens on.
Type<Address> listen_address();
Type<AddressRange> listen_range();
Type<std::filesystem::path> listen_path();

Type<Address> server_address();
Type<Endpoint> dns_server();
Type<Cidr> cidr();
Type<std::filesystem::path> file_path();

}  // namespace culvert::config
