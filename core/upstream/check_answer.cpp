#include "core/upstream/check_answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <optional>
#include <utility>

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr size_t kLongestHttpHead = 64 * 1024;
constexpr Bytes kHttpStart = "HTTP/";
constexpr Bytes kBareStatusLine = "HTTP/1.1 200";

std::string quoted_start(Bytes answer) {
  const Bytes start = answer.substr(0, kQuotedAnswer);
  return fmt::format(R"("{}"{})", printable(start.substr(0, start.find_last_not_of("\r\n") + 1)),
                     start.size() < answer.size() ? "..." : "");
}

// One byte more than is quoted shows that the quote is cut.
void keep_start(std::string& start, Bytes more) { start += more.substr(0, kQuotedAnswer + 1 - start.size()); }

}  // namespace

std::string with_answer(std::string cause, Bytes answer) {
  if (!answer.empty()) cause += "; the server said " + quoted_start(answer);
  return cause;
}

// The final response, after any with a status of 1xx.
class CheckAnswer::Http {
 public:
  explicit Http(std::vector<uint16_t> statuses) : statuses_(std::move(statuses)) {}

  // Returns the bytes of the body that these complete.
  std::string take(Bytes bytes) {
    if (is_over()) return {};
    if (!parser_) keep_start(start_, bytes);
    unparsed_ += bytes;
    Bytes rest = unparsed_;
    while (!parser_ && fault_.empty() && take_head_line(rest)) continue;
    while (parser_ && !is_over() && !rest.empty() && put(rest)) continue;
    unparsed_.erase(0, unparsed_.size() - rest.size());
    if (head_.size() + unparsed_.size() > kLongestHttpHead) fault_ = "its HTTP headers are longer than 64 KiB";
    if (!parser_) return {};
    boost::beast::flat_buffer& buffer = parser_->get().body();
    std::string body(static_cast<const char*>(buffer.data().data()), buffer.size());
    buffer.clear();
    return body;
  }

  bool is_over() const { return !fault_.empty() || (parser_ && parser_->is_done()); }
  bool has_status() const { return parser_.has_value(); }
  unsigned status() const { return parser_->get().result_int(); }
  bool has_good_status() const {
    return statuses_.empty() ? status() / 100 == 2 : std::ranges::count(statuses_, status()) > 0;
  }
  const std::string& fault() const { return fault_; }
  Bytes start() const { return start_; }  // once it has a status, the line that gave it

 private:
  // Shell scripts behind inetd end their lines with LF, or give no reason phrase. Other proxies accept both, and Beast
  // does not, so the head is mended first.
  bool take_head_line(Bytes& rest) {
    if (head_.empty() && !kHttpStart.starts_with(rest.substr(0, kHttpStart.size()))) fault_ = "the answer is not HTTP";
    const size_t end = rest.find('\n');
    if (end == Bytes::npos || !fault_.empty()) return false;
    Bytes line = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    const bool lacks_reason = head_.empty() && line.size() == kBareStatusLine.size();
    head_.append(line).append(lacks_reason ? " \r\n" : "\r\n");
    if (line.empty()) parse_head(std::exchange(head_, {}));
    return true;
  }

  void parse_head(Bytes head) {
    const Bytes status_line = head.substr(0, head.find('\r'));
    parser_.emplace();
    parser_->header_limit(kLongestHttpHead);
    parser_->body_limit(UINT64_MAX);
    put(head);
    if (!fault_.empty() || !parser_->is_header_done() || status() / 100 == 1) return parser_.reset();
    start_.clear();
    keep_start(start_, status_line);
  }

  bool put(Bytes& rest) {
    boost::beast::error_code error;
    rest.remove_prefix(parser_->put(boost::asio::const_buffer(rest.data(), rest.size()), error));
    if (error && error != boost::beast::http::error::need_more) fault_ = "the answer is bad HTTP: " + error.message();
    return !error;
  }

  std::vector<uint16_t> statuses_;
  std::optional<boost::beast::http::response_parser<boost::beast::http::basic_dynamic_body<boost::beast::flat_buffer>>>
      parser_;  // from the end of the final head
  std::string start_;
  std::string head_;
  std::string unparsed_;
  std::string fault_;
};

CheckAnswer::CheckAnswer(std::string expect) : expect_(std::move(expect)), is_found_(expect_.empty()) {}
CheckAnswer::CheckAnswer(CheckAnswer&&) noexcept = default;
CheckAnswer& CheckAnswer::operator=(CheckAnswer&&) noexcept = default;
CheckAnswer::~CheckAnswer() = default;

CheckAnswer CheckAnswer::of_http(const HealthSpec& check) {
  CheckAnswer answer(check.expect);
  answer.http_ = std::make_unique<Http>(check.statuses);
  return answer;
}

void CheckAnswer::take(Bytes bytes) {
  if (http_) return search(http_->take(bytes));
  is_found_ ? void(window_ += bytes) : search(bytes);
}

void CheckAnswer::search(Bytes bytes) {
  keep_start(start_, bytes);
  if (is_found_) return;
  window_ += bytes;
  const size_t at = window_.find(expect_);
  is_found_ = at != std::string::npos;
  window_.erase(0, is_found_ ? at + expect_.size() : window_.size() - std::min(window_.size(), expect_.size() - 1));
}

CheckAnswer::Verdict CheckAnswer::verdict() const {
  if (http_ && http_->has_status() && !http_->has_good_status()) return Verdict::failed;
  if (is_found_ && (!http_ || http_->has_status())) return Verdict::passed;
  return is_complete() ? Verdict::failed : Verdict::open;
}

bool CheckAnswer::is_complete() const { return http_ ? http_->is_over() : is_found_; }

std::string CheckAnswer::failure(const std::string& cause) const {
  if (!http_) return with_answer(cause, start_);
  const std::string& fault = http_->fault();
  if (!http_->has_status()) return with_answer(fault.empty() ? cause : fault, http_->start());
  const std::string why = !http_->has_good_status() ? fmt::format("HTTP status {}", http_->status())
                          : !fault.empty()          ? fault
                          : is_complete()           ? "the body lacks the expected text"
                                                    : cause;
  return with_answer(why, http_->start()) + (start_.empty() ? "" : ", then " + quoted_start(start_));
}

std::string http_check_request(const HealthSpec& check, const std::string& host, uint16_t port, bool is_encrypted) {
  std::string authority = host.empty() ? "localhost" : host.find(':') == std::string::npos ? host : "[" + host + "]";
  if (port != 0 && port != (is_encrypted ? 443 : 80)) authority += fmt::format(":{}", port);
  return fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: culvert\r\nAccept: */*\r\nConnection: close\r\n\r\n",
                     check.http, check.host.empty() ? authority : check.host);
}

}  // namespace culvert
