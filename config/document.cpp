#include "config/document.h"

#include "config/addresses.h"
#include "config/context.h"
#include "config/listeners.h"
#include "config/section.h"
#include "config/upstreams.h"

namespace culvert::config {
namespace {

constexpr int64_t kMostWorkers = 1024;

struct DocumentDraft : Spec {
  std::monostate named_upstreams;
  std::monostate included;
};

Type<LogSpec> log_settings() {
  using log::Level;
  using Format = LogSpec::Format;
  const auto level =
      one_of<Level>({{"debug", Level::debug}, {"info", Level::info}, {"warn", Level::warn}, {"error", Level::error}});
  return section<LogSpec>({
      {"level", &LogSpec::level, level, "The least that is logged. Default: info."},
      {"format", &LogSpec::format, one_of<Format>({{"text", Format::text}, {"json", Format::json}}), "Default: text."},
      {"access", &LogSpec::access, boolean(), "A line for each connection that ends or is refused. Default: true."},
  });
}

Type<AdminSpec> admin() {
  return section<AdminSpec>({
      {"socket", &AdminSpec::socket, listen_path(),
       "The path of the admin socket. Default: a private one for this file."},
      {"metrics", &AdminSpec::metrics, or_word("off", listen_address()),
       "The address of /metrics, /healthz and /readyz. Default: off."},
  });
}

Type<DnsSpec> dns() {
  const auto ttl = then(period(), [](Duration longest, const Value& value) {
    if (longest < 1s) value.fail_expecting("at least 1s");
    return longest;
  });
  return section<DnsSpec>({
      {"servers", &DnsSpec::servers, list_of(dns_server()), "IP or IP:PORT. Default: the system's."},
      {"max_ttl", &DnsSpec::max_ttl, ttl, "A name is asked for again at least this often. Default: 30s."},
  });
}

Type<Pinning> pinning() {
  return then(or_word("auto", boolean()), [](std::optional<bool> pinned, const Value&) {
    if (!pinned) return Pinning::automatic;
    return *pinned ? Pinning::always : Pinning::never;
  });
}

// read_includes() has read them by now.
Type<std::monostate> includes() {
  return {list_of(text()).schema, [](const Value&) { return std::monostate{}; }};
}

// The schema does not require the key, since it also serves files that include or are included.
void require_listeners(DocumentDraft&, Fields& fields) {
  if (fields.has("listeners")) return;
  fields.refuse("listeners", fields.has("include") ? "\"listeners\" is missing, here and in the included files"
                                                   : "\"listeners\" is missing");
}

const Type<DocumentDraft>& document() {
  using Draft = DocumentDraft;
  static const Type<Draft> kDocument = section<Draft>(
      {
          {"upstreams", &Draft::named_upstreams, upstreams(), "Groups of servers, by name."},
          {"listeners", &Draft::listeners, listeners(), "Where clients connect, by name."},
          {"include", &Draft::included, includes(),
           "Files or patterns, such as conf.d/*.yaml, that add listeners and upstreams."},
          {"workers", &Draft::workers, or_word("auto", integer(1, kMostWorkers)),
           "Threads that carry traffic. Default: auto, the CPUs that affinity and the cgroup quota allow."},
          {"pin_workers", &Draft::pin_workers, pinning(),
           "Binds each worker to one CPU. Default: auto, when there is a worker for every CPU."},
          {"memory_limit", &Draft::memory_limit, or_word("auto", size(64 * kKiB, kMiB * kMiB * 1024)),
           "For all buffered bytes. Default: auto, half of the RAM or of the cgroup's limit."},
          {"shutdown_delay", &Draft::shutdown_delay, delay(), "From failing /readyz to refusing clients. Default: 0s."},
          {"shutdown_timeout", &Draft::shutdown_timeout, delay_or_off(), "For open connections to end. Default: 8s."},
          {"log", &Draft::log, log_settings(), "What is written to standard error."},
          {"admin", &Draft::admin, admin(), "Where commands and monitors reach the daemon."},
          {"dns", &Draft::dns, dns(), "How the names of servers are resolved."},
      },
      require_listeners);
  return kDocument;
}

}  // namespace

LoadedSpec read_document(const Tree& tree, Context& context) {
  const Faults& faults = context.faults;
  const Value root(tree.root, {}, context);
  LoadedSpec spec;
  const bool read = root.attempt([&] {
    if (!root.is(Node::Kind::map)) root.fail_expecting("a map with the key \"listeners\"");
    spec = {document().read(root), std::move(context.tls)};
  });
  spec.files.assign(context.files.begin(), context.files.end());
  spec.listings = context.listings;
  if (!read || !faults.empty()) faults.raise(spec.files, spec.listings);
  for (const auto& [name, upstream] : context.upstreams) spec.upstreams.push_back(upstream);
  spec.scripts = context.scripts.all();
  spec.warnings = faults.warnings();
  return spec;
}

std::string document_schema() { return document().schema.text(); }

}  // namespace culvert::config
