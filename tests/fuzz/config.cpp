#include "config/config.h"

#include <algorithm>
#include <cstdlib>

#include "core/tls/tls_context.h"
#include "tests/fuzz/target.h"

namespace culvert {

// These stand in for the library's, so that no input makes the loader open a file.
std::shared_ptr<const TlsContext> TlsContext::for_server(const TlsServerSpec& /*spec*/) {
  throw std::runtime_error("no certificates here");
}
std::shared_ptr<const TlsContext> TlsContext::for_client(const TlsClientSpec& /*spec*/) {
  throw std::runtime_error("no certificates here");
}

namespace fuzz {
namespace {

// Each line names the file, and holds nothing that a terminal would act on.
void check_message(Bytes message, Bytes file) {
  for (size_t start = 0; start <= message.size();) {
    const Bytes line = message.substr(start, message.find('\n', start) - start);
    assert(line.starts_with(file));
    assert(std::ranges::none_of(line, [](uint8_t byte) { return byte < ' ' || byte == 0x7f; }));
    start += line.size() + 1;
  }
}

bool is_same(const PipelineSpec& one, const PipelineSpec& other) {
  return one.decode == other.decode && one.encode == other.encode && one.stages.size() == other.stages.size();
}

// An upgrade fails if the next process cannot load the excerpt of a route.
void check_excerpt(const Spec& spec, const ListenerSpec& listener, const RouteSpec& route) {
  const std::string text = config::excerpt(listener.name, listener.connection, route, spec.upstreams);
  const Spec copy = config::load_excerpt(text);
  const ListenerSpec& revived = *copy.listeners.at(0);
  const RouteSpec& same = revived.fallback.value();
  assert(revived.name == listener.name && revived.connection.idle_timeout == listener.connection.idle_timeout);
  assert(std::ranges::equal(same.outlets, route.outlets, [](const OutletSpec& one, const OutletSpec& other) {
    return one.mode == other.mode && one.upstream == other.upstream && one.role == other.role;
  }));
  assert(is_same(same.requests, route.requests) && is_same(same.replies, route.replies));
  assert(config::excerpt(revived.name, revived.connection, same, copy.upstreams) == text);
}

}  // namespace

void test_one(Bytes input) {
  [[maybe_unused]] static const bool kHasOneVariable = clearenv() == 0 && setenv("V", "\xff\n${V}", 1) == 0;
  const bool is_excerpt = input.starts_with(R"({"listeners")");
  Spec spec;
  try {
    spec = is_excerpt ? config::load_excerpt(input) : config::load_text(input, "/fuzz/c.yaml");
  } catch (const config::Error& error) {
    return check_message(error.what(), is_excerpt ? "excerpt:" : "/fuzz/c.yaml:");
  }
  if (is_excerpt) return;
  for (const std::string& warning : spec.warnings) check_message(warning, "/fuzz/c.yaml:");
  for (const auto& listener : spec.listeners) {
    for (const RouteSpec& route : listener->routes) check_excerpt(spec, *listener, route);
    if (listener->fallback) check_excerpt(spec, *listener, *listener->fallback);
  }
}

}  // namespace fuzz
}  // namespace culvert
