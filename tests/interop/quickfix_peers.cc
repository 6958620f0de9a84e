// Both ends of a FIX session, by QuickFIX. Its headers need C++14, so fix_test.cpp compiles this.
//
//   quickfix_peers EXCHANGE_PORT PROXY_PORT HEARTBEAT_SECONDS
//
// The desk calls itself DESK, and the exchange knows only MEMBER-0001. Each line of input is the id of an order for the
// desk to send, or "test" for a TestRequest. The output has every message that either end has accepted.
#include <arpa/inet.h>
#include <quickfix/Session.h>
#include <quickfix/SessionFactory.h>
#include <quickfix/SocketInitiator.h>
#include <quickfix/ThreadedSocketConnection.h>

#include <algorithm>
#include <iostream>
#include <thread>

namespace {

const FIX::SessionID kDesk("FIX.4.4", "DESK", "EXCHANGE");
const FIX::SessionID kExchange("FIX.4.4", "EXCHANGE", "MEMBER-0001");

void send(const FIX::SessionID& from, const std::string& type, int tag, const std::string& value) {
  FIX::Message message;
  message.getHeader().setField(35, type);
  message.setField(tag, value);
  FIX::Session::sendToTarget(message, from);
}

struct Printer : FIX::NullApplication {
  void onLogon(const FIX::SessionID& id) override { std::printf("%s is logged on\n", name_of(id)); }

  void fromAdmin(const FIX::Message& message, const FIX::SessionID& id) noexcept override {
    std::string text = message.toString();
    std::replace(text.begin(), text.end(), '\1', '|');
    std::printf("%s got %s\n", name_of(id), text.c_str());
  }

  void fromApp(const FIX::Message& message, const FIX::SessionID& id) noexcept override {
    fromAdmin(message, id);
    if (id == kExchange) send(id, "8", 11, message.getField(11));
  }

  static const char* name_of(const FIX::SessionID& id) { return id == kDesk ? "desk" : "exchange"; }
};

FIX::Dictionary settings_of(const std::string& role) {
  FIX::Dictionary settings;
  settings.setString("ConnectionType", role);
  settings.setString("StartTime", "00:00:00");
  settings.setString("EndTime", "00:00:00");
  settings.setBool("UseDataDictionary", false);
  return settings;
}

// QuickFIX's own acceptor can only listen on every interface.
int listen_on_loopback(int port) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  FIX::socket_setsockopt(listener, SO_REUSEADDR);
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) std::exit(1);
  listen(listener, 1);
  return listener;
}

}  // namespace

int main(int, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Printer printer;
  FIX::MemoryStoreFactory stores;

  FIX::SessionFactory sessions(printer, stores, nullptr);
  sessions.create(kExchange, settings_of("acceptor"));
  std::thread([listener = listen_on_loopback(std::stoi(arguments[1]))] {
    for (;;) {
      FIX::ThreadedSocketConnection connection(accept(listener, nullptr, nullptr), {kExchange}, nullptr);
      while (connection.read()) continue;
    }
  }).detach();

  FIX::Dictionary desk = settings_of("initiator");
  desk.setString("SocketConnectHost", "127.0.0.1");
  desk.setString("SocketConnectPort", arguments[2]);
  desk.setString("HeartBtInt", arguments[3]);
  desk.setInt("ReconnectInterval", 1);
  FIX::SessionSettings settings;
  settings.set(desk);
  settings.set(kDesk, desk);
  FIX::SocketInitiator initiator(printer, stores, settings);
  initiator.start();

  for (std::string line; std::getline(std::cin, line);) {
    line == "test" ? send(kDesk, "1", 112, line) : send(kDesk, "D", 11, line);
  }
  initiator.stop();
  std::_Exit(0);
}
