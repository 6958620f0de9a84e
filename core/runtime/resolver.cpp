#include "core/runtime/resolver.h"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <map>

#include "core/base/log.h"

namespace culvert {
namespace {

constexpr size_t kMostLookupsAtOnce = 64;  // each holds a socket, and a burst of more would overflow a DNS server's
constexpr Duration kOutageWatch = 1s;

// `watches` counts those in a row that found all of a name's servers down.
bool is_time_to_ask(uint32_t watches) { return watches <= 3 || watches % 5 == 0; }

std::string describe(const DnsAnswer& answer) {
  std::string list = answer.error;
  const auto add = [&list](const std::string& item) { list += (list.empty() ? "" : ", ") + item; };
  for (const IpAddress& ip : answer.addresses) add(ip.to_string());
  for (const ServiceTarget& target : answer.targets) add(fmt::format("{}:{}", target.host, target.port));
  return list;
}

}  // namespace

class Resolver::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(boost::asio::io_context& io, Changed changed, Failing failing)
      : io_(io), changed_(std::move(changed)), failing_(std::move(failing)), watch_(io) {}

  void follow(const std::vector<std::string>& texts, const DnsSpec& settings) {
    if (std::exchange(settings_, settings).servers != settings.servers) running_.clear();
    auto earlier = std::exchange(names_, {});
    for (const std::string& text : texts) {
      std::shared_ptr<Name>& name = names_[text];
      if (name) continue;
      const auto known = earlier.find(text);
      name = known == earlier.end() ? std::make_shared<Name>(io_, text) : known->second;
      enqueue(name);
    }
    std::erase_if(running_, [&](const auto& entry) { return !names_.contains(entry.first); });
    earlier.clear();
    start_lookups();
    watch();
  }

  void seed(const EngineState& state) {
    for (const auto& [text, name] : names_) {
      Answer& answer = name->history.answer;
      if (answer.settled) continue;
      if (state.hosts.contains(text)) answer.addresses = state.hosts.at(text);
      if (state.services.contains(text)) answer.targets = state.services.at(text);
      if (!answer.is_empty()) announce(name);
    }
  }

  const Answer& answer(const std::string& text) const {
    static const Answer none;
    const auto found = names_.find(text);
    return found == names_.end() ? none : found->second->history.answer;
  }

  // The timer sets the pace, however many clients fail.
  void watch() {
    if (!failing_ || names_.empty() || std::exchange(is_watching_, true)) return;
    watch_.expires_at(next_watch_);
    watch_.async_wait([weak = weak_from_this()](const boost::system::error_code& /*error*/) {
      if (const std::shared_ptr<Impl> self = weak.lock()) self->ask_for_failing();
    });
  }

 private:
  // Only names_ owns these, so a handler that can lock one knows that the resolver is still there.
  struct Name {
    Name(boost::asio::io_context& io, std::string its_text) : text(std::move(its_text)), timer(io) {}

    std::string text;
    boost::asio::steady_timer timer;
    DnsHistory history;
    uint32_t failing_watches = 0;
    bool is_queued = false;
  };

  // A lookup that is under way is left to end, lest a slow one never does.
  void enqueue(const std::shared_ptr<Name>& name) {
    name->timer.cancel();
    if (!running_.contains(name->text) && !std::exchange(name->is_queued, true)) queue_.push_back(name);
  }

  void start_lookups() {
    for (; !queue_.empty() && running_.size() < kMostLookupsAtOnce; queue_.pop_front()) {
      const std::shared_ptr<Name> name = queue_.front().lock();
      if (!name) continue;
      name->is_queued = false;
      running_[name->text] = look_up(io_, name->text, settings_.servers, [this, text = name->text](DnsResult result) {
        running_.erase(text);
        settle(names_.at(text), std::move(result));
        start_lookups();
      });
    }
  }

  void settle(const std::shared_ptr<Name>& name, DnsResult result) {
    const Answer before = name->history.answer;
    const Duration wait = name->history.take(std::move(result), settings_.max_ttl, Clock::now());
    if (name->history.answer != before) announce(name);
    if (log::enabled(log::Level::debug)) {
      log::debug("DNS: {}: {}; asking again in {:g}s", name->text, describe(name->history.answer), to_seconds(wait));
    }
    name->timer.expires_at(after(Clock::now(), wait));
    name->timer.async_wait([this, weak = std::weak_ptr(name)](const boost::system::error_code& error) {
      const std::shared_ptr<Name> due = weak.lock();
      if (error || !due) return;
      enqueue(due);
      start_lookups();
    });
  }

  void ask_for_failing() {
    const std::set<std::string> failing = failing_();
    for (const auto& [text, name] : names_) {
      name->failing_watches = failing.contains(text) ? name->failing_watches + 1 : 0;
      if (name->failing_watches > 0 && is_time_to_ask(name->failing_watches)) enqueue(name);
    }
    start_lookups();
    is_watching_ = false;
    next_watch_ = Clock::now() + kOutageWatch;
    if (!failing.empty()) watch();
  }

  void announce(const std::shared_ptr<Name>& name) {
    boost::asio::post(io_, [this, weak = std::weak_ptr(name), text = name->text] {
      if (weak.expired()) return;
      watch();  // the addresses that are left may all be down
      changed_(text);
    });
  }

  boost::asio::io_context& io_;
  Changed changed_;
  Failing failing_;
  boost::asio::steady_timer watch_;
  TimePoint next_watch_{};  // at the earliest
  bool is_watching_ = false;
  DnsSpec settings_;
  std::map<std::string, std::shared_ptr<Name>> names_;
  std::deque<std::weak_ptr<Name>> queue_;
  std::map<std::string, std::shared_ptr<DnsLookup>> running_;
};

Resolver::Resolver(boost::asio::io_context& io, Changed changed, Failing failing)
    : impl_(std::make_shared<Impl>(io, std::move(changed), std::move(failing))) {}

Resolver::~Resolver() = default;

void Resolver::follow(const std::vector<std::string>& names, const DnsSpec& settings) {
  impl_->follow(names, settings);
}

void Resolver::seed(const EngineState& state) { impl_->seed(state); }

void Resolver::look_for_outages() { impl_->watch(); }

const Resolver::Answer& Resolver::answer(const std::string& name) const { return impl_->answer(name); }

}  // namespace culvert
