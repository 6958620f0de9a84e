// The least that a proxy can do on loopback: the system calls of a job, with no limits, timeouts, counters or handling
// of errors. Its cost is the kernel's, and so shows how much is left to gain.
//
//   bare PORT SERVER_PORT WORKERS copy|splice|answer own|boss
//
// `answer` returns each read to the client, as a multiplexing proxy would if its server took no time. With `own`, each
// worker accepts for itself, as in nginx. With `boss`, another thread accepts and deals the clients, as in culvert.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kPipeSize = 1 << 20;
constexpr size_t kReadSize = 1 << 18;
constexpr int kMostDescriptors = 1 << 14;

enum class Mode : uint8_t { copy, splice, answer };

// One socket, and what has been read from it but not yet written to its peer.
struct Side {
  int peer = -1;  // of a client that no worker has seen yet
  bool is_readable = false;
  bool is_ending = false;
  bool has_ended = false;
  std::string unsent;
  std::array<int, 2> pipe{-1, -1};
  ssize_t in_pipe = 0;
};

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int open_socket() {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

int listen_on(int port) {
  const int fd = open_socket();
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
  const sockaddr_in address = loopback(port);
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) std::abort();
  listen(fd, SOMAXCONN);
  return fd;
}

void watch(int epoll, int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.fd = fd}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

class Worker {
 public:
  Worker(Mode mode, int server_port) : mode_(mode), server_(loopback(server_port)) {}

  // From any thread. The new socket is writable, which wakes the worker.
  void take(int client) const { watch(epoll_, client); }

  [[noreturn]] void run(int listener) {
    if (listener >= 0) watch(epoll_, listener);
    for (std::array<epoll_event, 512> events{};;) {
      const int count = epoll_wait(epoll_, events.data(), static_cast<int>(events.size()), -1);
      for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
        if (event.data.fd != listener) {
          serve(event.data.fd, event.events);
          continue;
        }
        for (int client = 0; (client = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) take(client);
      }
      // Only now, since a later event of the same wait may name them.
      for (; !finished_.empty(); finished_.pop_back()) release(finished_.back());
    }
  }

 private:
  void serve(int fd, uint32_t events) {
    Side& side = sides_.at(fd);
    if (side.peer < 0) dial(fd);
    side.is_readable |= (events & EPOLLIN) != 0;
    side.is_ending |= (events & EPOLLRDHUP) != 0;
    move(fd);
    move(side.peer);
  }

  void dial(int client) {
    const int server = mode_ == Mode::answer ? client : open_socket();
    sides_.at(client).peer = server;
    sides_.at(server).peer = client;
    if (server == client) return;
    static_cast<void>(connect(server, reinterpret_cast<const sockaddr*>(&server_), sizeof server_));
    watch(epoll_, server);
  }

  void move(int from) {
    Side& side = sides_[from];
    while (flush(side) && side.is_readable && !side.has_ended) {
      const ssize_t size = mode_ == Mode::splice ? fill_pipe(from) : copy(from);
      if (size < 0) side.is_readable = false;
      if (size != 0) continue;
      side.has_ended = true;
      if (!sides_[side.peer].has_ended) {
        shutdown(side.peer, SHUT_WR);
        continue;
      }
      finished_.push_back(from);
      if (side.peer != from) finished_.push_back(side.peer);
    }
  }

  ssize_t copy(int from) {
    Side& side = sides_[from];
    const ssize_t size = recv(from, buffer_.data(), kReadSize, 0);
    if (size <= 0) return size;
    side.is_readable = size == kReadSize || side.is_ending;
    const ssize_t sent = std::max<ssize_t>(send(side.peer, buffer_.data(), size, 0), 0);
    side.unsent.assign(buffer_, sent, size - sent);
    return size;
  }

  ssize_t fill_pipe(int from) {
    Side& side = sides_[from];
    if (side.pipe[0] < 0 && pipe2(side.pipe.data(), O_NONBLOCK) == 0) fcntl(side.pipe[0], F_SETPIPE_SZ, kPipeSize);
    const ssize_t size = splice(from, nullptr, side.pipe[1], nullptr, kPipeSize, SPLICE_F_NONBLOCK);
    side.in_pipe = std::max<ssize_t>(size, 0);
    return size;
  }

  // Whether nothing is left.
  static bool flush(Side& side) {
    if (!side.unsent.empty()) {
      side.unsent.erase(0, std::max<ssize_t>(send(side.peer, side.unsent.data(), side.unsent.size(), 0), 0));
    }
    for (ssize_t sent = 1; side.in_pipe > 0 && sent > 0; side.in_pipe -= std::max<ssize_t>(sent, 0)) {
      sent = splice(side.pipe[0], nullptr, side.peer, nullptr, side.in_pipe, SPLICE_F_NONBLOCK);
    }
    return side.unsent.empty() && side.in_pipe == 0;
  }

  void release(int fd) {
    for (const int each : {sides_[fd].pipe[0], sides_[fd].pipe[1], fd}) {
      if (each >= 0) close(each);
    }
    sides_[fd] = {};
  }

  const Mode mode_;
  const sockaddr_in server_;
  const int epoll_ = epoll_create1(0);
  std::vector<Side> sides_ = std::vector<Side>(kMostDescriptors);
  std::vector<int> finished_;
  std::string buffer_ = std::string(kReadSize, '\0');
};

[[noreturn]] void deal(int listener, std::span<const Worker> workers) {
  const sched_param priority{};
  sched_setscheduler(0, SCHED_BATCH, &priority);
  fcntl(listener, F_SETFL, 0);
  for (size_t next = 0;; ++next)
    workers[next % workers.size()].take(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  std::signal(SIGPIPE, SIG_IGN);
  const std::vector<std::string> words(argv, argv + argc);
  const int port = std::stoi(words[1]);
  const Mode mode = words[4] == "splice" ? Mode::splice : words[4] == "answer" ? Mode::answer : Mode::copy;
  const bool has_boss = words[5] == "boss";
  std::vector<Worker> workers;
  while (workers.size() < std::stoul(words[3])) workers.emplace_back(mode, std::stoi(words[2]));
  std::vector<std::jthread> threads;
  threads.reserve(workers.size());
  for (Worker& worker : workers) threads.emplace_back(&Worker::run, &worker, has_boss ? -1 : listen_on(port));
  if (has_boss) deal(listen_on(port), workers);
}
