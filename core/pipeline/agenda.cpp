#include "core/pipeline/agenda.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr size_t kMostKeptPending = 4;

size_t memory_of(const Pending& item) { return sizeof(Pending) + item.bytes.size() + item.variables.size(); }

}  // namespace

Agenda::Agenda(AgendaRecord record) : record_{.timers = std::move(record.timers)} {
  for (Pending& item : record.pending) add(std::move(item));
  committed_ = record_.pending.size();
}

void Agenda::add(Pending item) {
  charge_.set(charge_.bytes() + memory_of(record_.pending.emplace_back(std::move(item))));
}

void Agenda::commit() {
  std::reverse(record_.pending.begin() + static_cast<ptrdiff_t>(committed_), record_.pending.end());
  committed_ = record_.pending.size();
}

void Agenda::roll_back() {
  while (has_uncommitted()) pop();
}

void Agenda::add_last(Pending item) {
  add(std::move(item));
  std::rotate(record_.pending.begin(), record_.pending.end() - 1, record_.pending.end());
  ++committed_;
}

Pending Agenda::take() {
  --committed_;
  return pop();
}

Pending Agenda::pop() {
  std::vector<Pending>& pending = record_.pending;
  Pending item = std::move(pending.back());
  pending.pop_back();
  if (pending.empty() && pending.capacity() > kMostKeptPending) pending = std::vector<Pending>();
  charge_.set(charge_.bytes() - memory_of(item));
  return item;
}

void Agenda::set_timer(uint32_t stage, TimePoint due) {
  std::erase_if(record_.timers, [stage](const StageTimer& timer) { return timer.stage == stage; });
  if (due != kNever) record_.timers.push_back({stage, due});
}

bool Agenda::take_timer(uint32_t stage, TimePoint now) {
  return std::erase_if(record_.timers, [&](const StageTimer& one) { return one.stage == stage && one.due <= now; }) > 0;
}

TimePoint Agenda::next_timer() const {
  return record_.timers.empty() ? kNever : std::ranges::min(record_.timers, {}, &StageTimer::due).due;
}

void Agenda::clear() {
  committed_ = 0;
  roll_back();
  stop_timers();
}

}  // namespace culvert
