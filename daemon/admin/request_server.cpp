#include "daemon/admin/request_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <vector>

#include "core/base/log.h"
#include "core/base/time.h"

namespace culvert::admin {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

constexpr size_t kMostCallers = 64;
constexpr size_t kMostUnsent = 64 * kMiB;
constexpr Duration kRequestTimeout = 10s;
constexpr Duration kClosingTimeout = 1s;
constexpr Duration kStreamInterval = 100ms;
constexpr Duration kAcceptBackoff = 100ms;

}  // namespace

// One caller. Its pending operations and whoever owes it a reply keep it alive.
class Session final : public Caller, public std::enable_shared_from_this<Session> {
 public:
  Session(asio::io_context& io, Descriptor socket, RequestServer::Handler handler)
      : socket_(io, asio::local::stream_protocol(), socket.get()), timer_(io), handler_(std::move(handler)) {
    socket.release();
  }

  void start() {
    set_deadline();
    read();
  }

  std::optional<uid_t> user() const override {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
    return peer.uid == static_cast<uid_t>(-1) ? std::nullopt : std::optional(peer.uid);
  }

  void reply(std::string bytes) override {
    if (!unanswered()) return;
    state_ = State::replying;
    send(std::move(bytes));
  }

  void stream(std::function<std::string()> next) override {
    if (!unanswered()) return;
    state_ = State::streaming;
    next_ = std::move(next);
    timer_.cancel();
    send(next_());
    if (closing_) end();
  }

  bool ended() const { return state_ == State::ended; }
  bool is_reply_pending() const { return unanswered() || state_ == State::replying; }
  // As opposed to a caller that is slow itself.
  bool waits_for_daemon() const { return state_ == State::waiting || (state_ == State::streaming && output_.empty()); }
  size_t unsent_bytes() const { return output_.size(); }

  void begin_close() {
    closing_ = true;
    if (state_ == State::streaming) end();
    if (state_ == State::reading || state_ == State::replying) set_deadline();
  }

  void end() {
    state_ = State::ended;
    next_ = nullptr;
    timer_.cancel();
    ErrorCode ignored;
    socket_.close(ignored);
  }

 private:
  enum class State : uint8_t { reading, waiting, replying, streaming, answered, ended };

  bool unanswered() const { return state_ == State::reading || state_ == State::waiting; }

  void set_deadline() {
    timer_.expires_after(closing_ ? kClosingTimeout : kRequestTimeout);
    timer_.async_wait([this, self = shared_from_this()](ErrorCode error) {
      if (!error && timer_.expiry() <= Clock::now() && state_ != State::waiting && state_ != State::streaming) end();
    });
  }

  // Reading goes on after the request: it notices a caller that leaves, and unread input would make close() a reset.
  void read() {
    socket_.async_read_some(asio::buffer(chunk_), [this, self = shared_from_this()](ErrorCode error, size_t size) {
      if (ended()) return;
      if (error) {
        input_ended_ = true;
        if (state_ != State::waiting && state_ != State::replying) end();
        return;
      }
      if (state_ == State::reading) on_input({chunk_.data(), size});
      if (!ended()) read();
    });
  }

  void on_input(Bytes more) {
    request_ += more;
    try {
      const bool taken = handler_(shared_from_this(), request_);
      if (state_ != State::reading) return;
      if (taken) {
        state_ = State::waiting;
        timer_.cancel();
      } else if (request_.size() > RequestServer::kLongestRequest) {
        end();
      }
    } catch (const std::exception& error) {
      log::error("cannot answer a request: {}", error.what());
      end();
    }
  }

  void send(std::string bytes) {
    output_ = std::move(bytes);
    write_from(0);
  }

  void write_from(size_t offset) {
    if (offset == output_.size()) return sent();
    if (state_ == State::replying) set_deadline();
    socket_.async_write_some(asio::buffer(output_) + offset,
                             [this, offset, self = shared_from_this()](ErrorCode error, size_t size) {
                               if (error || ended()) return end();
                               write_from(offset + size);
                             });
  }

  void sent() {
    std::string().swap(output_);
    if (state_ == State::streaming) {
      timer_.expires_after(kStreamInterval);
      timer_.async_wait([this, self = shared_from_this()](ErrorCode error) {
        if (!error && !ended()) send(next_());
      });
    } else if (input_ended_) {
      end();
    } else {
      state_ = State::answered;
      ::shutdown(socket_.native_handle(), SHUT_WR);
    }
  }

  // Asio does not look at the family of a socket that it only reads and writes. Its native_handle() is not const.
  mutable asio::local::stream_protocol::socket socket_;
  asio::steady_timer timer_;
  RequestServer::Handler handler_;
  std::function<std::string()> next_;
  std::array<char, 4 * kKiB> chunk_{};
  std::string request_;
  std::string output_;
  State state_ = State::reading;
  bool input_ended_ = false;
  bool closing_ = false;
};

class RequestServer::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(asio::io_context& io, Descriptor listening, Handler handler)
      : io_(io), listening_(io, listening.release()), backoff_(io), handler_(std::move(handler)) {}

  int socket() { return listening_.native_handle(); }

  void set_accepting(bool accepting) {
    accepting_ = accepting;
    wait_to_accept();
  }

  void close() {
    // release() leaves the epoll set, which close() would not while another process holds the socket too.
    if (listening_.is_open()) Descriptor{listening_.release()};
    backoff_.cancel();
    for (const auto& session : sessions()) session->begin_close();
  }

  void end_all() {
    close();
    for (const auto& session : sessions()) session->end();
  }

  bool busy() { return std::ranges::any_of(sessions(), &Session::is_reply_pending); }

 private:
  // Oldest first.
  std::vector<std::shared_ptr<Session>> sessions() {
    std::vector<std::shared_ptr<Session>> live;
    for (const auto& weak : sessions_) {
      if (auto session = weak.lock(); session && !session->ended()) live.push_back(std::move(session));
    }
    sessions_.assign(live.begin(), live.end());
    return live;
  }

  auto then_accept() {
    awaiting_ = true;
    return [this, self = shared_from_this()](ErrorCode) {
      awaiting_ = false;
      if (accepting_ && listening_.is_open()) accept();
    };
  }

  void wait_to_accept() {
    if (accepting_ && !awaiting_ && listening_.is_open()) listening_.async_wait(listening_.wait_read, then_accept());
  }

  void accept() {
    Descriptor socket(accept4(listening_.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket) {
      start_session(std::move(socket));
    } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
      backoff_.expires_after(kAcceptBackoff);
      backoff_.async_wait(then_accept());
    }
    wait_to_accept();
  }

  void start_session(Descriptor socket) {
    enforce_session_limit();
    try {
      // Replies are made in the handler, so that is where what callers hold can pass its limit.
      const auto session = std::make_shared<Session>(io_, std::move(socket), [this](const auto& caller, Bytes request) {
        enforce_memory_limit();
        return handler_(caller, request);
      });
      sessions_.push_back(session);
      session->start();
    } catch (const std::exception& error) {
      log::error("cannot take a request: {}", error.what());
    }
  }

  void enforce_session_limit() {
    const auto live = sessions();
    if (live.size() < kMostCallers) return;
    const auto slow = std::ranges::find_if_not(live, &Session::waits_for_daemon);
    (slow == live.end() ? live.front() : *slow)->end();
  }

  void enforce_memory_limit() {
    const auto live = sessions();
    size_t unsent = 0;
    for (const auto& session : live) unsent += session->unsent_bytes();
    for (const auto& session : live) {
      if (unsent <= kMostUnsent) break;
      unsent -= session->unsent_bytes();
      if (session->unsent_bytes() > 0) session->end();
    }
  }

  asio::io_context& io_;
  asio::posix::stream_descriptor listening_;
  asio::steady_timer backoff_;
  Handler handler_;
  std::vector<std::weak_ptr<Session>> sessions_;
  bool accepting_ = false;
  bool awaiting_ = false;
};

RequestServer::RequestServer(asio::io_context& io, Descriptor listening, Handler handler)
    : impl_(std::make_shared<Impl>(io, std::move(listening), std::move(handler))) {}

RequestServer::~RequestServer() { impl_->end_all(); }

int RequestServer::socket() const { return impl_->socket(); }
void RequestServer::set_accepting(bool accepting) { impl_->set_accepting(accepting); }
void RequestServer::close() { impl_->close(); }
bool RequestServer::busy() const { return impl_->busy(); }

}  // namespace culvert::admin
