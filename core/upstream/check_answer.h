#pragma once

#include <memory>
#include <string>

#include "core/base/bytes.h"
#include "core/spec/health_spec.h"

namespace culvert {

inline constexpr size_t kQuotedAnswer = 120;  // bytes

// `cause`, and then the start of what a server answered, if anything, made printable.
std::string with_answer(std::string cause, Bytes answer);

// Judges what a server says to a health check, as it arrives. It does no I/O, and holds a bounded part of the answer.
class CheckAnswer {
 public:
  enum class Verdict : uint8_t { open, passed, failed };

  explicit CheckAnswer(std::string expect = {});  // passes once those bytes have come
  static CheckAnswer of_http(const HealthSpec& check);
  CheckAnswer(CheckAnswer&&) noexcept;
  CheckAnswer& operator=(CheckAnswer&&) noexcept;
  ~CheckAnswer();

  void take(Bytes bytes);

  Verdict verdict() const;
  bool is_complete() const;               // no more of it is worth reading
  Bytes rest() const { return window_; }  // once `expect` has come, what followed it
  // Why it has failed, with its start. `cause` stands while the verdict is open.
  std::string failure(const std::string& cause) const;

 private:
  class Http;

  void search(Bytes bytes);

  std::string expect_;
  std::string start_;   // of the answer, or of its HTTP body
  std::string window_;  // the last bytes, in which `expect` may have begun
  std::unique_ptr<Http> http_;
  bool is_found_;
};

// The request of an HTTP check. `host` is a name or an IP address, and empty for a Unix socket.
std::string http_check_request(const HealthSpec& check, const std::string& host, uint16_t port, bool is_encrypted);

}  // namespace culvert
