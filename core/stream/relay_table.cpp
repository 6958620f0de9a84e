#include "core/stream/relay_table.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <mutex>
#include <system_error>

namespace culvert {

struct RelayTable::Header {
  int32_t pid;
  std::atomic<uint32_t> sessions;
};

namespace {

constexpr size_t kTableSize = (RelayTable::kSlots + 1) * RelayTable::kSlotSize;
static_assert(sizeof(RelayStatus) <= RelayTable::kSlotSize && std::atomic<int64_t>::is_always_lock_free);

// Each batch of an upgrade brings a descriptor of its own for the same file.
std::mutex open_tables_mutex;
std::map<ino_t, std::weak_ptr<RelayTable>> open_tables;

[[noreturn]] void fail_to_share(int error) {
  throw std::system_error(error, std::generic_category(), "cannot share the state of TLS sessions");
}

}  // namespace

std::shared_ptr<RelayTable> RelayTable::create() {
  Descriptor file(memfd_create("tls-relays", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), kTableSize) != 0) fail_to_share(errno);
  std::shared_ptr<RelayTable> table = open(std::move(file));
  table->header().pid = getpid();
  return table;
}

std::shared_ptr<RelayTable> RelayTable::open(Descriptor file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_to_share(errno);
  if (static_cast<size_t>(status.st_size) < kTableSize) fail_to_share(EINVAL);
  const std::lock_guard lock(open_tables_mutex);
  std::shared_ptr<RelayTable> table = open_tables[status.st_ino].lock();
  if (table) return table;
  std::erase_if(open_tables, [](const auto& entry) { return entry.second.expired(); });
  table.reset(new RelayTable(std::move(file)));
  open_tables[status.st_ino] = table;
  return table;
}

std::map<pid_t, size_t> RelayTable::count_sessions() {
  const std::lock_guard lock(open_tables_mutex);
  std::map<pid_t, size_t> counts;
  for (const auto& entry : open_tables) {
    if (const auto table = entry.second.lock()) counts[table->header().pid] += table->header().sessions;
  }
  return counts;
}

RelayTable::RelayTable(Descriptor file)
    : file_(std::move(file)),
      memory_(static_cast<char*>(mmap(nullptr, kTableSize, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0))) {
  if (memory_ == MAP_FAILED) fail_to_share(errno);
}

RelayTable::~RelayTable() { munmap(memory_, kTableSize); }

RelayTable::Header& RelayTable::header() const { return *reinterpret_cast<Header*>(memory_); }

RelayStatus& RelayTable::operator[](uint32_t slot) const {
  return *reinterpret_cast<RelayStatus*>(memory_ + (slot + 1) * kSlotSize);
}

uint32_t RelayTable::add_session() {
  ++header().sessions;
  return used_++;
}

void RelayTable::remove_session() { --header().sessions; }

}  // namespace culvert
