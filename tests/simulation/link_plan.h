#pragma once

#include <optional>
#include <string>

#include "core/base/time.h"
#include "tests/simulation/random.h"
#include "tests/simulation/tls_layer.h"

namespace culvert::sim {

// Whatever is said on a link. An answer repeats all but the kind, so its number shows whose it really is.
struct Note {
  enum class Kind : char {
    request = 'q',
    long_request = 'm',  // it gets an interim reply first
    notice = 'n',        // it gets no reply
    interim = 'i',
    reply = 'r',
    // The rest are no client's.
    login = 'L',  // its number is ten times the plan's version, plus the steps that follow
    ping = 'P',
    beat = 'H',  // a heartbeat that awaits nothing
    tick = 'T',
    ask = 'A',
    answer = 'B',  // culvert's, to `ask`
  };
  static constexpr size_t kFirstOfClients = 1000;

  size_t key() const { return number % 5; }

  Kind kind;
  size_t number = 0;
  std::string id = "11";
};

// A listener that multiplexes, its upstream's `link`, and what goes wrong meanwhile.
struct LinkPlan {
  enum class Matching : uint8_t { none, order, id, json, slice, split, list };
  enum class Trouble : uint8_t {
    none,
    sign_on,  // it fails or stalls, which must harm no client
    any,      // servers also close, reset, ignore heartbeats and answer too late
  };

  static LinkPlan draw(Random& random);
  void draw_link(Random& random);  // the next version
  std::string config() const;
  static std::string address(size_t server);

  bool is_one_way() const { return matching == Matching::none; }
  bool has_ids() const { return matching > Matching::order; }
  std::string text_of(const Note& note) const;
  std::string frame_of(const Note& note) const;
  std::optional<Note> take_note(std::string& stream) const;  // throws at one that is not as frame_of() makes it

  Matching matching{};
  Trouble trouble{};
  bool rewrites = false;
  bool has_odd_replies = false;  // `no_reply` and `last_reply`
  bool has_unsolicited = false;
  bool spreads = false;
  bool hashes = false;
  bool retries = false;
  bool upgrades = false;
  size_t servers = 1;
  size_t workers = 1;
  size_t connections = 1;
  size_t max_in_flight = 1;
  size_t queue_size = 0;
  TlsVersion client_tls = TlsVersion::none;
  TlsVersion server_tls = TlsVersion::none;

  // What a reload changes.
  size_t version = 0;
  size_t sign_on_steps = 0;
  std::optional<Note::Kind> heartbeat{};
  size_t max_requests = SIZE_MAX;
  Duration max_age = kOff;
  Duration idle_timeout = kOff;
};

}  // namespace culvert::sim
