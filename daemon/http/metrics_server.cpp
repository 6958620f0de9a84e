#include "daemon/http/metrics_server.h"

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "core/runtime/runtime.h"
#include "daemon/http/metrics_text.h"
#include "daemon/http/page_files.h"
#include "daemon/http/public_status.h"
#include "daemon/http/shared_snapshot.h"

namespace culvert::admin {
namespace {

namespace http = boost::beast::http;

constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

struct Page {
  http::status status = http::status::ok;
  std::string body{};
  const char* type = "text/plain; charset=utf-8";
};

std::string status_json(Control& control) {
  const ServiceInfo service = control.service();
  Json status = public_status(status_document(control.runtime().report(), service, control.ready()));
  status["start_time"] = service.started.time_since_epoch() / 1s;
  status["responsive"] = control.runtime().is_responsive();
  return json_line(status);
}

Page page_at(std::string_view path, Control& control, SharedSnapshot& status) {
  if (path == "/status.json") return {.body = status.get(), .type = "application/json"};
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
  for (const PageFile& file : page_files()) {
    if (path == (file.name == "index.html" ? "/" : '/' + std::string(file.name))) {
      return {.body = std::string(file.content), .type = file.type};
    }
  }
  return {http::status::not_found, "try /, /status.json, /metrics, /healthz or /readyz\n"};
}

void send_page(Caller& caller, Page page, bool with_body = true) {
  http::response<http::string_body> response(page.status, 11, std::move(page.body));
  response.set(http::field::content_type, page.type);
  response.prepare_payload();
  response.set(http::field::allow, "GET, HEAD");
  // The page's own files too, since an upgrade changes them.
  response.set(http::field::cache_control, "no-store");
  response.set("Content-Security-Policy", kContentSecurityPolicy);
  response.set("X-Content-Type-Options", "nosniff");
  response.keep_alive(false);
  if (!with_body) response.body().clear();
  std::ostringstream bytes;
  bytes << response;
  caller.reply(std::move(bytes).str());
}

bool serve_http(Control& control, const std::shared_ptr<SharedSnapshot>& status, const std::shared_ptr<Caller>& caller,
                Bytes input) {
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
    const std::string_view path = target.substr(0, target.find('?'));
    send_page(*caller, page_at(path, control, *status), request.method() == http::verb::get);
  }
  return true;
}

}  // namespace

MetricsServer::MetricsServer(boost::asio::io_context& io, Descriptor listening, Control& control)
    : RequestServer(io, std::move(listening),
                    std::bind_front(serve_http, std::ref(control),
                                    std::make_shared<SharedSnapshot>([&control] { return status_json(control); }))) {}

}  // namespace culvert::admin
