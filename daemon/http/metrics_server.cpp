#include "daemon/http/metrics_server.h"

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "core/runtime/runtime.h"
#include "daemon/http/metrics_text.h"

namespace culvert::admin {
namespace {

namespace http = boost::beast::http;

struct Page {
  http::status status = http::status::ok;
  std::string body{};
  const char* type = "text/plain; charset=utf-8";
};

Page page_at(std::string_view path, Control& control) {
  if (path == "/metrics") {
    return {.body = metrics_text(control.runtime().report(), control.service(), control.ready()),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (path == "/healthz") {
    if (!control.runtime().is_responsive()) return {http::status::service_unavailable, "a thread does not answer\n"};
    return {.body = "ok\n"};
  }
  if (path == "/readyz")
    return control.ready() ? Page{.body = "ready\n"} : Page{http::status::service_unavailable, "not ready\n"};
  return {http::status::not_found, "try /metrics, /healthz or /readyz\n"};
}

void send_page(Caller& caller, Page page, bool with_body = true) {
  http::response<http::string_body> response(page.status, 11, std::move(page.body));
  response.set(http::field::content_type, page.type);
  response.prepare_payload();
  response.set(http::field::allow, "GET, HEAD");
  response.keep_alive(false);
  if (!with_body) response.body().clear();
  std::ostringstream bytes;
  bytes << response;
  caller.reply(std::move(bytes).str());
}

bool serve_http(Control& control, const std::shared_ptr<Caller>& caller, Bytes input) {
  http::request_parser<http::empty_body> parser;
  parser.header_limit(RequestServer::kLongestRequest);
  boost::beast::error_code fault;
  parser.put(boost::asio::buffer(input), fault);
  if (fault == http::error::need_more && input.size() <= RequestServer::kLongestRequest) return false;

  const auto& request = parser.get();
  if (fault == http::error::need_more || fault == http::error::header_limit) {
    send_page(*caller, {http::status::request_header_fields_too_large, "the request is longer than 16 KiB\n"});
  } else if (fault) {
    send_page(*caller, {http::status::bad_request, fault.message() + '\n'});
  } else if (request.method() != http::verb::get && request.method() != http::verb::head) {
    send_page(*caller, {http::status::method_not_allowed, "this endpoint is read-only\n"});
  } else {
    const std::string_view target(request.target().data(), request.target().size());
    send_page(*caller, page_at(target.substr(0, target.find('?')), control), request.method() == http::verb::get);
  }
  return true;
}

}  // namespace

MetricsServer::MetricsServer(boost::asio::io_context& io, Descriptor listening, Control& control)
    : RequestServer(io, std::move(listening), std::bind_front(serve_http, std::ref(control))) {}

}  // namespace culvert::admin
