#include "core/runtime/runtime.h"

#include <sys/stat.h>

#include <algorithm>
#include <cassert>
#include <numeric>

#include "core/base/text.h"
#include "core/pipeline/job.h"
#include "core/runtime/boss.h"
#include "core/runtime/worker_loop.h"
#include "core/script/interpreters.h"

namespace culvert {
namespace {

// The standard streams, the control thread's loop, its sockets and their callers, and an upgrade's channel.
constexpr size_t kControlDescriptors = 24;

constexpr size_t kQueueDescriptors = 3;  // the lock, the file and its log
constexpr Duration kTimeToCloseQueues = 2s;

// All engines of a service share the lease file, and its inode tells services apart even across containers.
queue::ServiceId service_of(int lease_file) {
  struct stat status {};
  return fstat(lease_file, &status) == 0 ? status.st_ino : getpid();
}

WorkerPlan announced(WorkerPlan plan) {
  log::info("{}", plan.reason);
  return plan;
}

// Clients leave enough for the daemon itself, and a share of the limit for health checks, DNS and pipes.
size_t descriptors_for_clients(size_t limit, size_t workers, size_t listeners, size_t queues) {
  const size_t reserve = kControlDescriptors + Boss::kDescriptors + WorkerLoop::kDescriptors * workers + listeners +
                         kQueueDescriptors * queues + std::min<size_t>(limit / 32, 1024);
  return std::max(limit, reserve + 2) - reserve;
}

std::vector<CertificateInfo> certificates_in(const LoadedSpec& spec) {
  std::map<std::filesystem::path, CertificateInfo> by_file;
  const auto add = [&by_file](const auto& entry) {
    for (const CertificateInfo& certificate : entry.second->certificates())
      by_file.emplace(certificate.file, certificate);
  };
  std::ranges::for_each(spec.tls.of_listeners, add);
  std::ranges::for_each(spec.tls.of_upstreams, add);
  std::vector<CertificateInfo> all;
  all.reserve(by_file.size());
  for (const auto& entry : by_file) all.push_back(entry.second);
  return all;
}

// Freeing thousands of routes takes long, so it must not fall to the boss or a worker for being their last user.
std::shared_ptr<const Frontend> freed_on(boost::asio::io_context& io, std::shared_ptr<const Frontend> frontend) {
  const Frontend* const pointer = frontend.get();
  return {pointer, [&io, owner = std::move(frontend)](const Frontend*) mutable {
            boost::asio::post(io, [last = std::move(owner)] {});
          }};
}

}  // namespace

Runtime::Runtime(boost::asio::io_context& control, const LoadedSpec& spec, const RuntimeOptions& options)
    : control_(control),
      access_log_(options.access_log),
      queues_(service_of(options.lease_file), !options.is_taking_over),
      workers_(announced(plan_workers(machine_, spec.workers, spec.pin_workers)), options.lease_file),
      upstreams_(workers_.worker_count, options.state),
      listeners_(workers_.worker_count, budget_, upstreams_),
      resolver_(
          control, [this](const std::string& host) { take_dns_answer(host); },
          [this] {
            workers_.awaits_server_down = true;  // first, so that none goes down unseen
            return upstreams_.failing_names(Clock::now());
          }),
      boss_(std::make_unique<Boss>(control, workers_, *budget_, options.state.next_connection_id)) {
  Job::set_cpus(machine_.usable_cpus());
  budget_->freed = [this] { boss_->post([](Acceptor& acceptor) { acceptor.resume(); }); };
  workers_.server_down = [this] { post_to_control([this] { resolver_.look_for_outages(); }); };
  const std::vector<std::string>& files = options.state.socket_files;
  configure(spec, sockets_.bind(spec, options.inherited, {files.begin(), files.end()}));
  resolver_.seed(options.state);
}

// The boss and the workers post to each other, so all stop before any is destroyed.
Runtime::~Runtime() {
  assert(is_control_thread());
  boss_->stop();
  workers_.stop();
  budget_->awaited = false;
}

// From any thread. The task does not run once the Runtime is gone.
void Runtime::post_to_control(std::function<void()> task) {
  boost::asio::post(control_, [alive = std::weak_ptr(alive_), task = std::move(task)] {
    if (!alive.expired()) task();
  });
}

void Runtime::reload(const LoadedSpec& spec, const std::vector<SharedDescriptor>& inherited) {
  assert(is_control_thread());
  configure(spec, sockets_.bind(spec, inherited));
}

void Runtime::configure(const LoadedSpec& spec, ListeningSockets sockets) {
  QueueRegistry::Leaving unused_queues = queues_.configure(spec);  // first, since it may refuse
  workers_.memory_limit =
      static_cast<int64_t>(std::min<size_t>(spec.memory_limit.value_or(machine_.memory / 2), INT64_MAX));
  workers_.access_log = spec.log.access ? access_log_ : nullptr;
  const size_t queues = std::ranges::count_if(spec.upstreams, [](const auto& one) { return one->queue.has_value(); });
  budget_->descriptors =
      descriptors_for_clients(machine_.descriptors, workers_.worker_count, sockets.descriptor_count(), queues);
  certificates_ = certificates_in(spec);
  // Posts keep their order, so each worker has the new scripts and views before its first client of the new routes.
  workers_.broadcast([scripts = spec.scripts](Proxy&) { script::install(scripts); });
  update_views(upstreams_.configure(spec, queues_.stores(), listeners_.routes_in_use()));
  close_when_released(std::move(unused_queues), queue::DiskQueue::Closing::for_good);
  RouteChanges changes = listeners_.configure(spec);
  resolver_.follow(upstreams_.hosts(), spec.dns);
  listen(std::move(sockets), *listeners_.frontends());
  // This comes behind the last client of the old routes.
  tell_workers([changes = std::move(changes), frontends = listeners_.frontends()](Proxy& proxy) {
    proxy.follow(changes, *frontends);
  });
  // By then the old frontends have been freed. A weak pointer would keep the memory of each of their routes.
  post_to_control([this] { listeners_.forget_unused_routes(); });
}

void Runtime::listen(ListeningSockets sockets, const Frontends& frontends) {
  // Closing thousands of sockets takes long, so the boss must not be their last user.
  const ListeningSockets::Groups earlier = sockets_.groups();  // NOLINT(performance-unnecessary-copy-initialization)
  std::vector<AcceptSource> sources = sockets_.replace(std::move(sockets), frontends);
  for (AcceptSource& source : sources) source.frontend = freed_on(control_, std::move(source.frontend));
  boss_->submit([&sources](Acceptor& acceptor) { acceptor.set_sources(sources); }).get();
}

// An update takes a look at every connection, so answers that come together share one.
void Runtime::take_dns_answer(const std::string& host) {
  if (unsent_views_.empty()) post_to_control([this] { update_views({}); });
  std::ranges::move(upstreams_.resolve(host, resolver_.answer(host)), std::back_inserter(unsent_views_));
}

void Runtime::update_views(const ViewUpdates& updates) {
  std::ranges::copy(updates, std::back_inserter(unsent_views_));
  if (unsent_views_.empty()) return;
  workers_.broadcast([views = std::exchange(unsent_views_, {})](Proxy& proxy) { proxy.update(views); });
}

// The wait lets a command's caller count on its effect.
void Runtime::tell_workers(WorkerGroup::Task task) {
  assert(is_control_thread());
  workers_.broadcast(std::move(task));
  workers_.wait_briefly();
}

void Runtime::set_accepting(bool accepting) {
  assert(is_control_thread());
  boss_->submit([accepting](Acceptor& acceptor) { acceptor.set_accepting(accepting); }).get();
}

void Runtime::stop_listening(bool remove_files) {
  assert(is_control_thread());
  if (!remove_files) sockets_.disown_files();
  listen({}, {});
  tell_workers(&Proxy::stop);
}

bool Runtime::is_finished() {
  assert(is_control_thread());
  const auto unfinished = [](Proxy& proxy) { return proxy.is_finished() ? 0 : 1; };
  return workers_.wait_briefly() && workers_.count_connections(unfinished) == 0;
}

void Runtime::keep_only_tls_relays() {
  assert(is_control_thread());
  const LoadedSpec nothing;
  workers_.memory_limit = INT64_MAX;
  update_views(upstreams_.configure(nothing, {}));
  listeners_.configure(nothing);
  resolver_.follow(upstreams_.hosts(), nothing.dns);
  tell_workers([](Proxy&) { script::install({}); });
  trim_heap();
}

bool Runtime::has_tls_relays() {
  assert(is_control_thread());
  if (!workers_.wait_briefly()) return true;
  return std::ranges::count(workers_.ask_all(&Proxy::has_tls_relays), true) > 0;
}

void Runtime::begin_shutdown(TimePoint read_until) {
  lost_before_shutdown_ = workers_.lost_messages;
  tell_workers([read_until](Proxy& proxy) { proxy.begin_shutdown(read_until); });
}

void Runtime::reset_all() { tell_workers(&Proxy::reset_all); }

void Runtime::open_queues() {
  assert(is_control_thread());
  if (queues_.open()) update_views(upstreams_.set_queues(queues_.stores()));
}

void Runtime::give_up_queues() {
  assert(is_control_thread());
  update_views(upstreams_.set_queues({}));
  close_when_released(queues_.give_up(), queue::DiskQueue::Closing::for_now);
}

void Runtime::close_when_released(QueueRegistry::Leaving queues, queue::DiskQueue::Closing closing) {
  if (queues.empty()) return;
  workers_.when_caught_up([queues = std::move(queues), closing] {
    for (const auto& queue : queues) queue->close_soon(closing);
  });
}

uint64_t Runtime::close_queues() {
  assert(is_control_thread());
  return queues_.close();
}

bool Runtime::is_responsive() {
  assert(is_control_thread());
  const TimePoint deadline = Clock::now() + WorkerGroup::kAnswerTime;
  const std::future<void> answer = boss_->submit([](Acceptor&) {});
  return workers_.wait_briefly() && answer.wait_until(deadline) == std::future_status::ready;
}

void Runtime::when_responsive(std::function<void()> done) {
  assert(is_control_thread());
  boss_->post(
      [this, done = std::move(done)](Acceptor&) { workers_.when_caught_up([this, done] { post_to_control(done); }); });
}

Report Runtime::report() {
  return make_report([this] { workers_.wait_briefly(); });
}

Report Runtime::make_report(const std::function<void()>& wait) {
  assert(is_control_thread());
  WorkerSnapshots::Subjects subjects{{}, upstreams_.configured()};
  for (const auto& entry : *listeners_.frontends()) subjects.listeners.push_back(entry.second->listener);
  snapshots_.request(std::move(subjects));
  wait();
  // Only now, so that a worker has counted all that its peers had seen when this began.
  Report report{
      .listeners = listeners_.report(), .upstreams = upstreams_.report(Clock::now()), .certificates = certificates_};
  snapshots_.add_to(report);
  queues_.add_to(report.upstreams);
  for (UpstreamReport& entry : report.upstreams) {
    entry.queued -= std::min(entry.queued, upstreams_.upstream(entry.name)->settled_in_queue.load());
    entry.waiting -= std::min(entry.waiting, entry.queued);  // the oldest of a queue are in memory too
  }
  report.buffered_bytes = std::max<int64_t>(workers_.buffered, 0);
  report.memory_limit = workers_.memory_limit;
  report.stale = stale_connections();
  report.counted = listeners_.tallies().report();
  return report;
}

size_t Runtime::connection_count() {
  size_t count = 0;
  for (const WorkerReport& worker : report().workers) count += worker.connections;
  return count;
}

// A long answer is worth waiting for, but only from workers that are running.
void Runtime::require_workers() {
  assert(is_control_thread());
  if (!workers_.wait_briefly()) throw std::runtime_error("a worker does not answer: try again");
}

std::vector<ConnectionInfo> Runtime::list_connections(const std::function<std::vector<ConnectionInfo>(Proxy&)>& list) {
  require_workers();
  std::vector<ConnectionInfo> all;
  for (auto& part : workers_.ask_all(list)) std::ranges::move(part, std::back_inserter(all));
  return all;
}

std::vector<ConnectionInfo> Runtime::open_connections() {
  constexpr size_t kAtOnce = 256;
  require_workers();
  const size_t most = std::ranges::max(workers_.ask_all(&Proxy::connection_count));
  std::vector<ConnectionInfo> all;
  for (size_t listed = 0; listed < most; listed += kAtOnce) {
    const auto some = [](Proxy& proxy) { return proxy.open_connections(kAtOnce); };
    std::ranges::move(list_connections(some), std::back_inserter(all));
  }
  std::ranges::sort(all, {}, &ConnectionInfo::id);
  const auto is_same = [](const ConnectionInfo& one, const ConnectionInfo& other) { return one.id == other.id; };
  all.erase(std::unique(all.begin(), all.end(), is_same), all.end());
  return all;
}

std::vector<ConnectionInfo> Runtime::closed_connections() {
  std::vector<ConnectionInfo> all = list_connections(&Proxy::closed_connections);
  std::ranges::stable_sort(all, {}, [](const ConnectionInfo& info) { return info.started + info.duration; });
  all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(all.size(), WorkerContext::kClosedRemembered)));
  return all;
}

size_t Runtime::close_connections(std::vector<uint64_t> ids) {
  require_workers();
  std::ranges::sort(ids);
  const std::vector<size_t> counts = workers_.ask_all([&ids](Proxy& proxy) { return proxy.close(ids); });
  return std::reduce(counts.begin(), counts.end());
}

void Runtime::drain(const std::string& upstream, const std::string& server, bool close) {
  set_drain(upstream, server, close ? Drain::closing : Drain::gently);
}

void Runtime::enable(const std::string& upstream, const std::string& server) { set_drain(upstream, server, Drain::no); }

void Runtime::set_drain(const std::string& upstream, const std::string& server, Drain drain) {
  upstreams_.set_drain(upstream, server, drain);
  log::info("upstream {}: server {} is {}", upstream, server, drain == Drain::no ? "enabled" : "draining");
  tell_workers(&Proxy::review);
}

size_t Runtime::connections_to(const std::string& upstream, const std::string& server) {
  assert(is_control_thread());
  return upstreams_.connections_to(upstream, server);
}

void Runtime::add_tap(const std::string& listener, const std::shared_ptr<Tap>& tap) {
  const auto found = listeners_.frontends()->find(listener);
  if (found == listeners_.frontends()->end()) {
    throw std::invalid_argument(fmt::format("no listener is named {}", printable(listener)));
  }
  const std::shared_ptr<Listener> tapped = taps_[tap.get()] = found->second->listener;
  tell_workers([tapped, tap](Proxy& proxy) { tapped->stats().of(proxy.worker()).taps.push_back(tap); });
}

void Runtime::remove_tap(const Tap* tap) {
  const auto entry = taps_.extract(tap);
  if (!entry) return;
  tell_workers([tapped = entry.mapped(), tap](Proxy& proxy) {
    std::erase_if(tapped->stats().of(proxy.worker()).taps, [tap](const auto& other) { return other.get() == tap; });
  });
}

std::vector<SharedDescriptor> Runtime::listening_sockets() const {
  assert(is_control_thread());
  return sockets_.descriptors();
}

EngineState Runtime::state() {
  assert(is_control_thread());
  EngineState state{.next_connection_id = boss_->submit(&Acceptor::next_id).get(), .socket_files = sockets_.files()};
  upstreams_.save(state);
  return state;
}

Totals Runtime::totals() {
  wait_for_workers();  // since one that is stalled would not be asked
  queues_.wait_for_leaving(Clock::now() + kTimeToCloseQueues);
  const Report all = make_report([this] { wait_for_workers(); });
  Totals totals{.counted = all.counted, .steps = listeners_.step_totals()};
  for (const ListenerReport& listener : all.listeners) totals.listeners[listener.name] = listener.counters;
  for (const UpstreamReport& upstream : all.upstreams) {
    totals.upstreams[upstream.name] = {upstream.counters, upstreams_.server_totals(upstream.name)};
  }
  return totals;
}

void Runtime::set_migrating(bool migrating) {
  if (migrating) lost_before_shutdown_ = workers_.lost_messages;
  if (!migrating) upstreams_.end_sharing();
  tell_workers([migrating](Proxy& proxy) { proxy.set_migrating(migrating); });
}

std::shared_ptr<const Route> Runtime::revive_route(const LoadedSpec& excerpt, const std::string& key) {
  assert(is_control_thread());
  update_views(upstreams_.revive(excerpt));
  return listeners_.revive(excerpt, key);
}

void Runtime::adopt(MigrationBatch batch) {
  assert(is_control_thread());
  listeners_.admit_all(batch);
  const size_t worker = batch.worker_count == workers_.worker_count ? batch.worker : next_to_adopt_++;
  workers_.adopt(worker % workers_.worker_count, std::move(batch), listeners_.frontends());
}

void Runtime::add_totals(const Totals& totals) {
  assert(is_control_thread());
  listeners_.add_totals(totals.listeners);
  listeners_.add_step_totals(totals.steps);
  listeners_.tallies().add(totals.counted);
  upstreams_.add_totals(totals.upstreams);
}

// One worker at a time, since a batch's connections stand still from the moment that it is taken.
MigrationBatch Runtime::take_batch() {
  assert(!is_control_thread());
  MigrationBatch batch;
  for (size_t asked = 0; asked < workers_.worker_count && batch.empty(); ++asked) {
    batch = workers_.ask(next_to_give_++ % workers_.worker_count,
                         [this](Proxy& proxy) { return proxy.take_batch(*listeners_.frontends()); });
  }
  return batch;
}

size_t Runtime::waiting_to_migrate(Mobility at_worst) {
  assert(!is_control_thread());
  return workers_.count_connections([at_worst](Proxy& proxy) { return proxy.waiting_to_migrate(at_worst); });
}

void Runtime::wait_for_workers() {
  workers_.ask_all([](Proxy&) { return true; });
}

}  // namespace culvert
