#include "core/runtime/runtime.h"

#include <algorithm>
#include <ctime>

#include "core/base/text.h"
#include "core/runtime/acceptor.h"
#include "core/runtime/listener_registry.h"

namespace culvert {
namespace {

WorkerPlan announced(WorkerPlan plan) {
  log::info("{}", plan.reason);
  return plan;
}

// Clients leave enough for the daemon itself, and for health checks, pipes and the admin socket.
size_t descriptors_for_clients(size_t limit, size_t workers, size_t listeners) {
  const size_t reserve = 24 + 2 * workers + listeners + std::min<size_t>(limit / 32, 1024);
  return std::max(limit, reserve + 2) - reserve;
}

std::vector<CertificateInfo> certificates_in(const Spec& spec) {
  std::map<std::filesystem::path, CertificateInfo> by_file;
  const auto add = [&by_file](const auto& user) {
    if (!user->tls) return;
    for (const CertificateInfo& certificate : user->tls->certificates()) by_file.emplace(certificate.file, certificate);
  };
  std::ranges::for_each(spec.listeners, add);
  std::ranges::for_each(spec.upstreams, add);
  std::vector<CertificateInfo> all;
  all.reserve(by_file.size());
  for (const auto& entry : by_file) all.push_back(entry.second);
  return all;
}

Duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

class Runtime::Impl {
 public:
  Impl(boost::asio::io_context& io, const Spec& spec, RuntimeOptions options)
      : access_log(options.access_log),
        workers(io, announced(plan_workers(machine, spec.workers, spec.pin_workers)), options.lease_file),
        upstreams(workers.worker_count, options.state),
        listeners(workers.worker_count, capacity, upstreams),
        resolver(io, [this](const std::string& host) { take_answer(host); }),
        acceptor(io, workers, *capacity, options.state.next_connection_id) {
    capacity->freed = [this] { workers.post_to_boss([this] { acceptor.resume(); }); };
    const std::vector<std::string>& files = options.state.socket_files;
    configure(spec, acceptor.bind(spec, std::move(options.inherited), {files.begin(), files.end()}));
    for (const std::string& host : upstreams.hosts()) {
      const auto known = options.state.hosts.find(host);
      if (known != options.state.hosts.end()) resolver.seed(host, known->second);
    }
  }
  Impl(const Impl&) = delete;
  ~Impl() { capacity->awaited = false; }

  void configure(const Spec& spec, Acceptor::ListeningSockets listening) {
    workers.memory_limit =
        static_cast<int64_t>(std::min<size_t>(spec.memory_limit.value_or(machine.memory / 2), INT64_MAX));
    workers.access_log = spec.log.access ? access_log : nullptr;
    capacity->descriptors = descriptors_for_clients(machine.descriptors, workers.worker_count, spec.listeners.size());
    certificates = certificates_in(spec);
    update(upstreams.configure(spec));
    listeners.configure(spec);
    resolver.follow(upstreams.hosts(), spec.dns_servers);
    acceptor.open(std::move(listening), *listeners.frontends());
  }

  void update(const ViewUpdates& updates) {
    std::ranges::copy(updates, std::back_inserter(unsent_views));
    if (!unsent_views.empty()) workers.each([this](Proxy& proxy) { proxy.update(unsent_views); });
    unsent_views.clear();
  }

  // An update takes a look at every connection, so answers that come together share one.
  void take_answer(const std::string& host) {
    if (unsent_views.empty()) workers.post_to_boss([this] { update({}); });
    std::ranges::move(upstreams.resolve(host, resolver.answer(host)), std::back_inserter(unsent_views));
  }

  void set_drain(const std::string& upstream, const std::string& server, Drain drain) {
    upstreams.set_drain(upstream, server, drain);
    log::info("upstream {}: server {} is {}", upstream, server, drain == Drain::no ? "enabled" : "draining");
    workers.each(&Proxy::review);
  }

  std::vector<ConnectionInfo> gather(const std::function<std::vector<ConnectionInfo>(Proxy&)>& list) {
    std::vector<ConnectionInfo> all;
    workers.each([&](Proxy& proxy) { std::ranges::move(list(proxy), std::back_inserter(all)); });
    return all;
  }

  const Machine machine = Machine::inspect();
  void (*const access_log)(const ConnectionInfo&);
  const std::shared_ptr<DescriptorBudget> capacity = std::make_shared<DescriptorBudget>();
  WorkerGroup workers;
  UpstreamRegistry upstreams;
  ListenerRegistry listeners;
  Resolver resolver;
  Acceptor acceptor;
  ViewUpdates unsent_views;
  std::vector<CertificateInfo> certificates;
  std::map<const Tap*, std::shared_ptr<Listener>> taps;
  size_t next_mover = 0;
};

Runtime::Runtime(boost::asio::io_context& io, const Spec& spec, RuntimeOptions options)
    : impl_(std::make_unique<Impl>(io, spec, std::move(options))) {}

Runtime::~Runtime() = default;

void Runtime::reload(const Spec& spec, std::vector<Descriptor> inherited) {
  impl_->configure(spec, impl_->acceptor.bind(spec, std::move(inherited)));
}

void Runtime::set_accepting(bool accepting) { impl_->acceptor.set_accepting(accepting); }

void Runtime::stop_listening(bool remove_files) {
  if (!remove_files) impl_->acceptor.leave_to_next_engine();
  impl_->acceptor.open({}, {});
  impl_->workers.each(&Proxy::stop);
}

bool Runtime::finished() {
  return impl_->workers.count_connections([](Proxy& proxy) { return proxy.is_finished() ? 0 : 1; }) == 0;
}

void Runtime::reset_all() { impl_->workers.each(&Proxy::reset_all); }

void Runtime::ping() {
  impl_->workers.each([](Proxy&) {});
}

Report Runtime::report() {
  WorkerGroup& workers = impl_->workers;
  Report report{.listeners = impl_->listeners.report(),
                .upstreams = impl_->upstreams.report(Clock::now()),
                .certificates = impl_->certificates};
  std::vector<const Upstream*> upstreams;
  upstreams.reserve(report.upstreams.size());
  for (const UpstreamReport& upstream : report.upstreams)
    upstreams.push_back(impl_->upstreams.upstream(upstream.name).get());

  workers.each([&](Proxy& proxy) {
    const size_t worker = proxy.worker();
    report.workers.push_back({workers.cpu_of(worker), proxy.connection_count(), thread_cpu_time()});
    size_t index = 0;
    for (const auto& entry : *impl_->listeners.frontends()) {
      if (const auto* share = entry.second->listener->stats().if_used(worker))
        report.listeners[index].counters += share->counters;
      ++index;
    }
    for (index = 0; index < upstreams.size(); ++index) {
      if (const auto* counters = upstreams[index]->counters_if_used(worker))
        report.upstreams[index].counters += *counters;
    }
  });
  report.buffered_bytes = std::max<int64_t>(workers.buffered, 0);
  report.memory_limit = workers.memory_limit;
  return report;
}

std::vector<ConnectionInfo> Runtime::open_connections() {
  std::vector<ConnectionInfo> all = impl_->gather(&Proxy::open_connections);
  std::ranges::sort(all, {}, &ConnectionInfo::id);
  return all;
}

std::vector<ConnectionInfo> Runtime::closed_connections() {
  std::vector<ConnectionInfo> all = impl_->gather(&Proxy::closed_connections);
  std::ranges::stable_sort(all, {}, [](const ConnectionInfo& info) { return info.started + info.duration; });
  all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(all.size(), WorkerContext::kClosedRemembered)));
  return all;
}

bool Runtime::close_connection(uint64_t id) {
  bool found = false;
  impl_->workers.each([&](Proxy& proxy) { found = found || proxy.close(id); });
  return found;
}

void Runtime::drain(const std::string& upstream, const std::string& server, bool close) {
  impl_->set_drain(upstream, server, close ? Drain::closing : Drain::gently);
}

void Runtime::enable(const std::string& upstream, const std::string& server) {
  impl_->set_drain(upstream, server, Drain::no);
}

size_t Runtime::connections_to(const std::string& upstream, const std::string& server) {
  return impl_->upstreams.connections_to(upstream, server);
}

void Runtime::add_tap(const std::string& listener, std::shared_ptr<Tap> tap) {
  const auto found = impl_->listeners.frontends()->find(listener);
  if (found == impl_->listeners.frontends()->end()) {
    throw std::invalid_argument(fmt::format("no listener is named {}", printable(listener)));
  }
  Listener& tapped = *(impl_->taps[tap.get()] = found->second->listener);
  impl_->workers.each([&](Proxy& proxy) { tapped.stats().of(proxy.worker()).taps.push_back(tap); });
}

void Runtime::remove_tap(const Tap* tap) {
  const auto tapped = impl_->taps.extract(tap);
  if (!tapped) return;
  impl_->workers.each([&](Proxy& proxy) {
    std::erase_if(tapped.mapped()->stats().of(proxy.worker()).taps,
                  [tap](const auto& other) { return other.get() == tap; });
  });
}

std::vector<int> Runtime::listening_sockets() const { return impl_->acceptor.sockets(); }

EngineState Runtime::state() {
  EngineState state{.next_connection_id = impl_->acceptor.next_id(), .socket_files = impl_->acceptor.socket_files()};
  impl_->upstreams.save(state);
  return state;
}

Totals Runtime::totals() {
  const Report all = report();
  Totals totals;
  for (const ListenerReport& listener : all.listeners) totals.listeners[listener.name] = listener.counters;
  for (const UpstreamReport& upstream : all.upstreams) {
    UpstreamTotals& sums = totals.upstreams[upstream.name];
    sums.counters = upstream.counters;
    for (const ServerReport& server : upstream.servers)
      sums.servers[server.address] = {server.connects, server.connect_failures};
  }
  return totals;
}

void Runtime::set_moving(bool moving) {
  impl_->workers.each([moving](Proxy& proxy) { proxy.set_moving(moving); });
}

MigrationBatch Runtime::take_batch() {
  WorkerGroup& workers = impl_->workers;
  MigrationBatch batch;
  for (size_t asked = 0; asked < workers.worker_count && batch.empty(); ++asked) {
    workers.on(impl_->next_mover++ % workers.worker_count, [&batch](Proxy& proxy) { batch = proxy.take_batch(); });
  }
  return batch;
}

size_t Runtime::waiting_to_move() { return impl_->workers.count_connections(&Proxy::waiting_to_move); }

size_t Runtime::connection_count() {
  size_t count = 0;
  impl_->workers.each([&count](Proxy& proxy) { count += proxy.connection_count(); });
  return count;
}

std::shared_ptr<const Route> Runtime::revive_route(const Spec& excerpt) {
  impl_->update(impl_->upstreams.revive(excerpt));
  return impl_->listeners.revive(excerpt);
}

void Runtime::adopt(MigrationBatch batch) {
  WorkerGroup& workers = impl_->workers;
  impl_->listeners.admit_all(batch);
  const size_t worker = batch.worker_count == workers.worker_count ? batch.worker : impl_->next_mover++;
  workers.adopt(worker % workers.worker_count, std::move(batch), impl_->listeners.frontends());
}

void Runtime::add_totals(const Totals& totals) {
  impl_->listeners.add_totals(totals.listeners);
  impl_->upstreams.add_totals(totals.upstreams);
}

}  // namespace culvert
