#include "daemon/engine/reloader.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <cassert>

namespace culvert {
namespace {

void require_same(bool same, const char* key) {
  if (!same) throw std::runtime_error(fmt::format("a change to `{}` needs `culvert upgrade` or a restart", key));
}

}  // namespace

void Reloader::load_first() {
  if (!options_.file.empty()) file_ = std::filesystem::absolute(options_.file);
  if (options_.watch) {
    watcher_.emplace(loop_, [this] { request(); });
    watcher_->watch({file_});
  }
  take(options_.load());
}

void Reloader::request(Done done) {
  queued_.push_back(std::move(done));
  advance();
}

void Reloader::suspend(std::string cause) {
  refusal_ = std::move(cause);
  if (state_ == State::loading) state_ = State::cancelled;
  std::ranges::move(std::exchange(current_, {}), std::back_inserter(queued_));
  advance();
}

void Reloader::resume() {
  refusal_.reset();
  advance();
}

void Reloader::advance() {
  if (refusal_) {
    for (const Done& done : std::exchange(queued_, {})) done ? done({.error = *refusal_}) : queued_.resize(1);
  } else if (state_ == State::idle && !queued_.empty()) {
    start_loading();
  }
}

void Reloader::start_loading() {
  log::debug("reload: loading {}", file_.native());
  state_ = State::loading;
  current_ = std::exchange(queued_, {});
  try {
    if (file_.empty()) throw std::runtime_error("this daemon was started with --listen, and has no file");
    if (watcher_) watcher_->mark_as_read();
    loader_ = std::jthread([this] {
      pthread_setname_np(pthread_self(), "loader");
      Loaded loaded;
      try {
        loaded = options_.load();
      } catch (const std::exception&) {
        loaded = std::current_exception();
      }
      loop_.post([this, result = std::move(loaded)]() mutable { finish_loading(std::move(result)); });
    });
  } catch (const std::exception&) {
    finish_loading(std::current_exception());
  }
}

void Reloader::finish_loading(Loaded loaded) {
  assert(state_ != State::idle);
  loader_ = {};
  if (std::exchange(state_, State::idle) == State::loading) {
    const admin::ReloadResult result = apply(std::move(loaded));
    hooks_.ended(result);
    for (const Done& done : std::exchange(current_, {})) {
      if (done) done(result);
    }
  }
  // The parser's memory and the old routes' would stay in malloc's arenas. The post comes after those that free routes.
  loop_.post([] { malloc_trim(0); });
  advance();
}

admin::ReloadResult Reloader::apply(Loaded loaded) {
  try {
    if (const auto* error = std::get_if<std::exception_ptr>(&loaded)) std::rethrow_exception(*error);
    log::debug("reload: loaded, and now applying");
    LoadedSpec& spec = std::get<LoadedSpec>(loaded);
    require_same(spec.workers == spec_.workers, "workers");
    require_same(spec.pin_workers == spec_.pin_workers, "pin_workers");
    require_same(spec.admin == spec_.admin, "admin");
    const size_t stale = hooks_.apply(spec);
    take(std::move(spec));
    log::info("reloaded {}{}", file_.native(), stale > 0 ? fmt::format("; stale connections: {}", stale) : "");
    return {.warnings = spec_.warnings, .stale = stale};
  } catch (const std::exception& error) {
    // The file may have come before its certificate.
    if (const auto* refusal = dynamic_cast<const config::Error*>(&error); refusal && watcher_) {
      watcher_->watch_too(refusal->files, refusal->listings);
    }
    log_failure("reload failed", error.what());
    return {.error = error.what()};
  }
}

void Reloader::take(LoadedSpec spec) {
  spec_ = std::move(spec);
  logger_.configure(spec_.log);
  for (const std::string& warning : spec_.warnings) log::warn("{}", warning);
  if (watcher_) watcher_->watch(spec_.files, spec_.listings);
}

}  // namespace culvert
