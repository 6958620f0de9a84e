#pragma once

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/udp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <map>

#include "core/base/ip.h"
#include "core/framing/wire_reader.h"
#include "tests/support/data.h"
#include "tests/support/ports.h"

namespace culvert::test {

// A DNS server on loopback, on the test's own thread. Answers over 512 bytes need TCP.
class ZoneServer {
 public:
  explicit ZoneServer(boost::asio::io_context& io)
      : udp_(io, {boost::asio::ip::address_v4::loopback(), port_}),
        tcp_(io, {boost::asio::ip::address_v4::loopback(), port_}) {
    receive();
    accept();
  }

  Endpoint endpoint() const { return {IpAddress::parse("127.0.0.1").value(), port_}; }

  std::map<std::string, std::vector<std::string>> zone;
  uint32_t ttl = 300;
  bool is_silent = false;
  bool ignores_ipv4 = false;
  std::map<std::string, int> lookups;  // the queries for IPv4 addresses, by name

 private:
  static constexpr size_t kHeaderSize = 12, kTypeA = 1, kTypeAaaa = 28;

  std::string answer(Bytes query, size_t longest) {
    WireReader question(query.substr(kHeaderSize));
    std::string name;
    for (Bytes label; !(label = question.counted(1)).empty();) name.append(name.empty() ? "" : ".").append(label);
    const size_t type = question.number(2);
    lookups[name] += type == kTypeA;
    if (is_silent || (ignores_ipv4 && type == kTypeA)) return "";

    std::string records;
    size_t count = 0;
    const auto found = zone.find(name);
    for (const std::string& text : found == zone.end() ? std::vector<std::string>{} : found->second) {
      const IpAddress ip = IpAddress::parse(text).value();
      if (type != (ip.is_v4() ? kTypeA : kTypeAaaa)) continue;
      records += "\xc0\x0c" + big_endian(type, 2) + big_endian(1, 2) + big_endian(ttl, 4) + prefixed(ip.bytes());
      ++count;
    }
    const bool is_cut = query.size() + records.size() > longest;
    const size_t flags = 0x8180 | (is_cut ? 0x200 : 0) | (found == zone.end() ? 3 : 0);
    return std::string(query.substr(0, 2)) + big_endian(flags, 2) + big_endian(1, 2) +
           big_endian(is_cut ? 0 : count, 2) + big_endian(0, 4) + std::string(query.substr(kHeaderSize)) +
           (is_cut ? "" : records);
  }

  void receive() {
    udp_.async_receive_from(boost::asio::buffer(datagram_), asker_,
                            [this](boost::system::error_code error, size_t size) {
                              if (error) return;
                              const std::string reply = answer({datagram_.data(), size}, 512);
                              if (!reply.empty()) udp_.send_to(boost::asio::buffer(reply), asker_);
                              receive();
                            });
  }

  using Stream = std::shared_ptr<boost::asio::ip::tcp::socket>;

  void accept() {
    tcp_.async_accept([this](boost::system::error_code error, boost::asio::ip::tcp::socket socket) {
      if (error) return;
      serve(std::make_shared<Stream::element_type>(std::move(socket)));
      accept();
    });
  }

  void serve(const Stream& stream) {
    stream->async_wait(stream->wait_read, [this, stream](boost::system::error_code error) {
      std::string bytes(2, '\0');
      if (!error) boost::asio::read(*stream, boost::asio::buffer(bytes), error);
      if (error) return;
      bytes.resize(WireReader(bytes).number(2));
      boost::asio::read(*stream, boost::asio::buffer(bytes));
      boost::asio::write(*stream, boost::asio::buffer(prefixed(answer(bytes, 65535))));
      serve(stream);
    });
  }

  uint16_t port_ = free_port();
  boost::asio::ip::udp::socket udp_;
  boost::asio::ip::tcp::acceptor tcp_;
  boost::asio::ip::udp::endpoint asker_;
  std::array<char, 512> datagram_{};
};

}  // namespace culvert::test
