#include "core/net/watch_table.h"

#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <new>

namespace culvert::watch_table {
namespace {

constexpr size_t kPageSockets = size_t{1} << 16;

// Zeroed by calloc, and so takes memory only where there are sockets.
struct Page {
  std::array<Readiness*, kPageSockets> readiness;
  std::array<uint16_t, kPageSockets> serial;
};

std::array<std::atomic<Page*>, size_t{INT_MAX} / kPageSockets + 1> pages;

Page& page_of(size_t socket) {
  std::atomic<Page*>& known = pages[socket / kPageSockets];
  Page* page = known.load(std::memory_order_acquire);
  if (page) return *page;
  auto* fresh = static_cast<Page*>(std::calloc(1, sizeof(Page)));
  if (!fresh) throw std::bad_alloc();
  if (known.compare_exchange_strong(page, fresh)) return *fresh;
  std::free(fresh);
  return *page;
}

std::atomic_ref<uint16_t> serial_of(size_t socket) {
  return std::atomic_ref(page_of(socket).serial[socket % kPageSockets]);
}

Readiness*& readiness_of(size_t socket) { return page_of(socket).readiness[socket % kPageSockets]; }

}  // namespace

uint64_t enter(int socket, Readiness& readiness) {
  const uint16_t serial = ++serial_of(socket);
  readiness_of(socket) = &readiness;
  return uint64_t{serial} << 32 | static_cast<uint32_t>(socket);
}

void redirect(int socket, Readiness& readiness) { readiness_of(socket) = &readiness; }

void revoke(int socket) { ++serial_of(socket); }

Readiness* find(uint64_t token) {
  const auto socket = static_cast<uint32_t>(token);
  return token != kNoToken && serial_of(socket) == token >> 32 ? readiness_of(socket) : nullptr;
}

}  // namespace culvert::watch_table
