#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tests/support/socket.h"

namespace culvert::test {

// Runs a function on a thread of its own, and joins it when destroyed. An exception fails the test.
class Background {
 public:
  explicit Background(std::function<void()> work);
  ~Background();

 private:
  struct Thread;
  std::unique_ptr<Thread> thread_;
};

// Runs work(0) to work(count - 1) at once, and waits for them.
void in_parallel(int count, const std::function<void(int)>& work);

// Serves each connection on a thread of its own, and closes it when the handler returns.
class Server {
 public:
  using Handler = std::function<void(Socket&)>;

  explicit Server(Handler handler, std::string address = free_address());
  ~Server();

  const std::string& address() const;
  void stop();  // refuses from now on, and ends its connections
  size_t accepted() const;
  size_t open() const;
  size_t most_open() const;  // at one time

 private:
  struct State;
  std::unique_ptr<State> state_;
};

void echo(Socket& socket);
// Answers each line with `name`, a space and the line.
Server::Handler answer_as(std::string name);

// A server that keeps all that it is sent.
class Sink {
 public:
  explicit Sink(std::string address = free_address());
  ~Sink();

  Server& server() { return server_; }
  const std::string& address() const { return server_.address(); }
  std::string received() const;  // connection after connection
  size_t line_count() const;

 private:
  struct Streams;
  std::unique_ptr<Streams> streams_;
  Server server_;
};

}  // namespace culvert::test
