#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <string_view>

#include "core/net/descriptor.h"

namespace culvert {

// Text that one process writes once, before it sets the flag that lets the other read it.
template <size_t Capacity>
struct SharedText {
  // What does not fit is left out whole, since the start of a name could pass for another name.
  void set(std::string_view text) { size = text.size() <= Capacity ? text.copy(bytes.data(), Capacity) : 0; }
  std::string_view view() const { return {bytes.data(), std::min<size_t>(size, Capacity)}; }

  uint16_t size;
  std::array<char, Capacity> bytes;
};

// What a TlsRelay and the engine that has its connection tell each other. In their socket pair it would wait behind
// data that cannot be taken yet. It starts as zeros, and the layout is part of the hand-over format.
struct RelayStatus {
  enum class Input : uint8_t { open, close_notify, fin, failed };
  enum class Close : uint8_t { none, orderly, reset };

  // Written by the relay. Positions count the bytes of plain text that the engine has written, and wrap around.
  std::atomic<uint32_t> acknowledged;
  std::atomic<uint32_t> transmitted;
  std::atomic<uint32_t> window;
  std::atomic<uint8_t> error;  // an errno value; the positions are final once it is set
  std::atomic<Input> input;    // set when all that came before is in the socket pair
  std::atomic<bool> has_fin;
  std::atomic<bool> is_unanswered;
  std::atomic<bool> is_established;
  std::atomic<bool> was_refused;

  // Written by the engine.
  std::atomic<bool> awaits_handshake;  // which the relay ends with one byte
  std::atomic<bool> wants_close_notify;
  std::atomic<bool> has_finished;  // or else the end of the stream means that the engine has died
  std::atomic<Close> close;
  std::atomic<uint32_t> written;      // when it last gave the connection up
  std::atomic<int64_t> keepalive_ns;  // 0 until it has said

  // Written by the relay.
  std::array<uint8_t, 16> local_ip;
  uint16_t local_port;
  SharedText<256> server_name;
  SharedText<256> alpn;
  SharedText<1024> peer_name;
  SharedText<256> failure;
};

// A RelayStatus for each of a number of sessions, in memory that processes share. For any thread.
class RelayTable {
 public:
  static constexpr uint32_t kSlots = 511;
  static constexpr size_t kSlotSize = 2048;

  // Both throw std::system_error. A file that is open already gives the same table again.
  static std::shared_ptr<RelayTable> create();
  static std::shared_ptr<RelayTable> open(Descriptor file);
  // Over all the tables that this process has open, by the process that relays them.
  static std::map<pid_t, size_t> count_sessions();

  RelayTable(const RelayTable&) = delete;
  ~RelayTable();

  const Descriptor& file() const { return file_; }
  RelayStatus& operator[](uint32_t slot) const;

  // For the one thread that relays its sessions. A slot is never used twice.
  bool is_full() const { return used_ == kSlots; }
  uint32_t add_session();
  void remove_session();

 private:
  struct Header;

  explicit RelayTable(Descriptor file);
  Header& header() const;

  Descriptor file_;
  char* memory_;
  uint32_t used_ = 0;
};

}  // namespace culvert
