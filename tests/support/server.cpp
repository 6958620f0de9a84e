#include "tests/support/server.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "tests/support/data.h"

namespace culvert::test {

struct Background::Thread {
  std::jthread thread;
};

Background::Background(std::function<void()> work) : thread_(std::make_unique<Thread>()) {
  thread_->thread = std::jthread([work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  });
}
Background::~Background() = default;

void in_parallel(int count, const std::function<void(int)>& work) {
  std::list<Background> threads;
  for (int index = 0; index < count; ++index) threads.emplace_back([&work, index] { work(index); });
}

struct Server::State {
  struct Connection {
    explicit Connection(Socket accepted) : socket(std::move(accepted)) {}

    Socket socket;
    std::atomic<bool> done = false;
    std::optional<Background> thread;
  };

  State(Handler serve, std::string address) : handler(std::move(serve)), acceptor(std::move(address)) {}

  void accept_all() {
    while (std::optional<Socket> socket = acceptor.try_accept(kOff, kOff)) {
      connections.remove_if([](const Connection& connection) { return connection.done.load(); });
      most_open = std::max(most_open.load(), ++open);
      ++accepted;
      Connection& connection = connections.emplace_back(std::move(*socket));
      connection.thread.emplace([this, &connection] {
        handler(connection.socket);
        --open;
        connection.socket.close();
        connection.done = true;
      });
    }
    for (Connection& connection : connections) connection.socket.interrupt();
    connections.clear();
  }

  Handler handler;
  Acceptor acceptor;
  std::atomic<size_t> accepted = 0, open = 0, most_open = 0;
  std::list<Connection> connections;  // the accepting thread's
  std::optional<Background> accepting;
};

Server::Server(Handler handler, std::string address)
    : state_(std::make_unique<State>(std::move(handler), std::move(address))) {
  state_->accepting.emplace([state = state_.get()] { state->accept_all(); });
}
Server::~Server() { stop(); }

void Server::stop() {
  state_->acceptor.stop();
  state_->accepting.reset();
}

const std::string& Server::address() const { return state_->acceptor.address(); }
size_t Server::accepted() const { return state_->accepted; }
size_t Server::open() const { return state_->open; }
size_t Server::most_open() const { return state_->most_open; }

void echo(Socket& socket) {
  for (std::string bytes; !(bytes = socket.read_some()).empty();) socket.send(bytes);
  socket.finish();
}

Server::Handler answer_as(std::string name) {
  return [name = std::move(name)](Socket& socket) {
    for (std::string line; !(line = socket.read_line()).empty();) socket.send(name + " " + line);
    socket.finish();
  };
}

struct Sink::Streams {
  void record(Socket& socket) {
    std::unique_lock lock(mutex);
    std::string& stream = all.emplace_back();
    lock.unlock();
    for (std::string bytes; !(bytes = socket.read_some()).empty();) {
      const std::lock_guard appending(mutex);
      stream += bytes;
      lines += occurrences(bytes, "\n");
    }
  }

  std::mutex mutex;
  std::list<std::string> all;
  std::atomic<size_t> lines = 0;
};

Sink::Sink(std::string address)
    : streams_(std::make_unique<Streams>()),
      server_([this](Socket& socket) { streams_->record(socket); }, std::move(address)) {}
Sink::~Sink() = default;

std::string Sink::received() const {
  const std::lock_guard lock(streams_->mutex);
  std::string bytes;
  for (const std::string& stream : streams_->all) bytes += stream;
  return bytes;
}

size_t Sink::line_count() const { return streams_->lines; }

}  // namespace culvert::test
