#include "daemon/http/metrics_server.h"

#include <fmt/core.h>

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "core/runtime/runtime.h"
#include "daemon/http/metrics_text.h"

namespace culvert::admin {
namespace {

namespace http = boost::beast::http;

struct Page {
  std::string_view status = "200 OK";
  std::string body{};
  std::string_view type = "text/plain; charset=utf-8";
};

Page page_at(std::string_view path, Control& control) {
  if (path == "/metrics") {
    return {.body = metrics_text(control.runtime().report(), control.service(), control.ready()),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (path == "/healthz") {
    control.runtime().ping();
    return {.body = "ok\n"};
  }
  if (path == "/readyz")
    return control.ready() ? Page{.body = "ready\n"} : Page{"503 Service Unavailable", "not ready\n"};
  return {"404 Not Found", "try /metrics, /healthz or /readyz\n"};
}

void send_page(Caller& caller, const Page& page, bool with_body = true) {
  std::string response = fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
      page.status, page.type, page.body.size());
  if (with_body) response += page.body;
  caller.reply(std::move(response));
}

bool serve_http(Control& control, const std::shared_ptr<Caller>& caller, Bytes input) {
  http::request_parser<http::empty_body> parser;
  parser.header_limit(RequestServer::kLongestRequest);
  boost::beast::error_code fault;
  parser.put(boost::asio::buffer(input), fault);
  if (fault == http::error::need_more && input.size() <= RequestServer::kLongestRequest) return false;

  const auto& request = parser.get();
  if (fault == http::error::need_more || fault == http::error::header_limit) {
    send_page(*caller, {"431 Request Header Fields Too Large", "the request is longer than 16 KiB\n"});
  } else if (fault) {
    send_page(*caller, {"400 Bad Request", fault.message() + '\n'});
  } else if (request.method() != http::verb::get && request.method() != http::verb::head) {
    send_page(*caller, {"405 Method Not Allowed", "this endpoint is read-only\n"});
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
