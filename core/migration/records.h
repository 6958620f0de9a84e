#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/net/descriptor.h"
#include "core/pipeline/batch.h"
#include "core/pipeline/state.h"
#include "core/stats/connection_info.h"
#include "core/tls/tls_session.h"

// Connections out of service, as plain data: on their way to another worker or to the next process. The described
// fields are the hand-over format (docs/handover-format.md); the others only ever move within a process. The strings
// `unsent`, `unread` and `bytes` hold any bytes.
namespace culvert {

class Admission;
class RelayTable;
struct Route;

enum class InputState : uint8_t {
  open,
  ended,
  truncated,  // a TLS peer's FIN came with no close_notify
  failed,
};
BOOST_DESCRIBE_ENUM(InputState, open, ended, truncated, failed)

enum class OutputState : uint8_t { open, ending, ended };
BOOST_DESCRIBE_ENUM(OutputState, open, ending, ended)

// Where to find the status of the TlsRelay that is at the other end of a socket.
struct RelayRecord {
  std::shared_ptr<RelayTable> table{};  // null if there is none
  uint32_t slot = 0;
};
BOOST_DESCRIBE_STRUCT(RelayRecord, (), (table, slot))

struct ChannelRecord {
  Descriptor socket{};
  std::string unsent{};
  InputState input = InputState::open;
  OutputState output = OutputState::open;
  int error = 0;  // an errno value that the socket has already reported
  RelayRecord relay{};
  bool is_unix = false;
  std::unique_ptr<TlsSession> tls{};
};
BOOST_DESCRIBE_STRUCT(ChannelRecord, (), (socket, unsent, input, output, error, relay, is_unix))

struct FlowRecord {
  std::string unread{};  // received, and not yet through the pipeline
  PipelineRecord state{};
  Duration frame_age{};  // of an unfinished frame, less the pauses
  bool over = false;
  std::optional<TimePoint> heard{};  // from when `idle_timeout` counts for its sender, if that side has one
};
BOOST_DESCRIBE_STRUCT(FlowRecord, (), (unread, state, frame_age, over, heard))

// Whole frames. The sizes add up to `bytes`. `keys` and `retries` have one for each of the first so many.
struct FramesRecord {
  std::string bytes{};
  std::vector<uint32_t> sizes{};
  std::vector<uint64_t> keys{};    // 0 for none; the low 16 bits of any other pick a server
  size_t sent = 0;                 // of the first frame
  std::vector<uint8_t> retries{};  // 1 if it may be sent once more, or else 0
};
BOOST_DESCRIBE_STRUCT(FramesRecord, (), (bytes, sizes, keys, sent, retries))

// Frames that a server has acknowledged, but may not have read. Only those that may be retried are kept.
struct AcknowledgedRecord {
  size_t bytes = 0;
  size_t count = 0;
  FramesRecord frames{};  // all of them, or none
};
BOOST_DESCRIBE_STRUCT(AcknowledgedRecord, (), (bytes, count, frames))

// Unacknowledged bytes of frames, and where they end on the wire.
struct MarkRecord {
  uint64_t bytes = 0;
  uint32_t behind = 0;       // the bytes on the wire that follow them
  bool ends_record = false;  // they are one TLS record
};
BOOST_DESCRIBE_STRUCT(MarkRecord, (), (bytes, behind, ends_record))

// The frames that a link has written in full, as far back as they matter.
struct SendLogRecord {
  uint64_t settled = 0;  // how many came before `unsettled`
  std::vector<AcknowledgedRecord> recent{};
  FramesRecord unsettled{};
  size_t window = 0;                         // the largest
  std::optional<size_t> uncovered_by_fin{};  // the bytes that have been written past the acknowledgement in its FIN
  std::vector<MarkRecord> marks{};
};
BOOST_DESCRIBE_STRUCT(SendLogRecord, (), (settled, recent, unsettled, window, uncovered_by_fin, marks))

// A connection to a server.
struct LinkRecord {
  std::string server{};  // its address
  ChannelRecord channel{};
  FramesRecord frames{};  // not yet written in full
  FlowRecord replies{};   // not yet cut into whole frames
  bool retiring = false;  // takes no more frames
  Descriptor lease{};     // none without `connections`
  TimePoint heard{};
  SendLogRecord written{};
  bool proven = false;  // the server has taken its traffic
  std::string own{};    // culvert's own frames, which wait for the end of one that is begun
};
BOOST_DESCRIBE_STRUCT(LinkRecord, (), (server, channel, frames, replies, retiring, lease, heard, written, proven, own))

// One of a connection's outlets that it has opened.
struct OutletRecord {
  uint32_t index = 0;                        // among its route's
  std::vector<LinkRecord> links{};           // its own
  FramesRecord waiting{};                    // that have no link yet
  bool cut_off = false;                      // a mirror of bytes that has given up
  std::string session{};                     // as Session::save()
  std::string last_reply{};                  // that follows the replies to `waiting`
  std::vector<uint32_t> heads{};             // of a gateway's unanswered requests, if their frames lack them
  std::optional<TimePoint> client_ended{};   // when a gateway saw its FIN
  std::optional<TimePoint> waiting_since{};  // in its upstream's line
  std::shared_ptr<const Route> route{};      // if that is an earlier one than its connection's
  uint32_t number = 0;                       // then, as OutletSet has it
};
BOOST_DESCRIBE_STRUCT(OutletRecord, (),
                      (index, links, waiting, cut_off, session, last_reply, heads, client_ended, route, number,
                       waiting_since))

struct EarlyRepliesRecord {
  uint32_t source = 0;
  FramesRecord frames{};
};
BOOST_DESCRIBE_STRUCT(EarlyRepliesRecord, (), (source, frames))

BOOST_DESCRIBE_STRUCT(ReplyRun, (), (source, count))

// The replies that a client has yet to get, where it must get them in order.
struct SequencerRecord {
  std::vector<ReplyRun> order{};
  std::vector<EarlyRepliesRecord> early{};
};
BOOST_DESCRIBE_STRUCT(SequencerRecord, (), (order, early))

// A connection that has no route yet. What it has sent is in its `requests`.
struct HandshakeRecord {
  bool awaits_header = false;
  TimePoint deadline{};
};
BOOST_DESCRIBE_STRUCT(HandshakeRecord, (), (awaits_header, deadline))

BOOST_DESCRIBE_STRUCT(Traffic, (), (bytes, messages))

struct ConnectionRecord {
  uint64_t id = 0;
  std::string listener{};
  std::shared_ptr<const Route> route{};  // null with a handshake
  std::optional<HandshakeRecord> handshake{};
  Endpoint client{};
  std::optional<Endpoint> dialled{};  // the address that the client connected to, if a PROXY header named it
  TimePoint started{};
  TimePoint active{};
  bool server_ended_first = false;
  ChannelRecord channel{};
  FlowRecord requests{};
  FlowRecord replies{};
  Traffic request_traffic{};
  Traffic reply_traffic{};
  std::vector<OutletRecord> outlets{};
  SequencerRecord sequencer{};
  bool closed_by_step = false;  // and it has yet to deliver what came before
  bool resets_client = false;   // then
  std::string close_cause{};    // that the step gave
  std::string close_fault{};    // the name of the reason, if a fault closed it rather than a step
  bool asked_for_tls = false;   // by `starttls`, and it has been told to go ahead
  std::shared_ptr<Admission> admission{};
  std::string server_name{};  // of TLS that passes through
};
BOOST_DESCRIBE_STRUCT(ConnectionRecord, (),
                      (id, listener, route, handshake, client, dialled, started, active, server_ended_first, channel,
                       requests, replies, request_traffic, reply_traffic, outlets, sequencer, closed_by_step,
                       resets_client, close_cause, close_fault, asked_for_tls, server_name))

struct RequestRecord {
  uint64_t connection = 0;  // the id of one in the same batch; 0 if it has left
  TimePoint sent{};
  TimePoint deadline{};
  uint64_t id = 0;
  uint64_t original_id = 0;
  bool abandoned = false;
  uint64_t number = 0;            // among its link's frames, from 1; 0 if that is not known
  std::string retry{};            // the frame as its client sent it, if it may be sent once more
  std::string original{};         // the same, if a field of it was rewritten and `retry` is empty
  std::optional<uint16_t> key{};  // that picked its server
  bool own = false;               // it keeps the place of the session's question
};
BOOST_DESCRIBE_STRUCT(RequestRecord, (),
                      (connection, sent, deadline, id, original_id, abandoned, number, retry, original, key, own))

// What culvert itself has asked a server.
struct QuestionRecord {
  enum class Topic : uint8_t { heartbeat, check, sign_on };
  BOOST_DESCRIBE_NESTED_ENUM(Topic, heartbeat, check, sign_on)

  Topic topic = Topic::heartbeat;
  std::string expect{};
  TimePoint deadline{};
};
BOOST_DESCRIBE_STRUCT(QuestionRecord, (), (topic, expect, deadline))

// Where a shared link stands with its upstream's `link`.
struct SessionRecord {
  uint64_t sign_on = 0;  // a hash of the `open` that it went through; 0 for none
  TimePoint opened{};
  TimePoint used{};  // by a client
  TimePoint beat{};  // when the last heartbeat was sent
  std::optional<QuestionRecord> question{};
};
BOOST_DESCRIBE_STRUCT(SessionRecord, (), (sign_on, opened, used, beat, question))

// A connection to a server that clients share.
struct SharedLinkRecord {
  std::shared_ptr<const Route> route{};  // any that uses it
  uint32_t outlet = 0;                   // of that route
  LinkRecord link{};
  std::vector<RequestRecord> requests{};
  uint64_t next_id = 0;
  TimePoint quiet_until{};  // request_gap
  uint64_t answered = 0;    // the highest number of a request that has had a reply, where some get none or several
  SessionRecord session{};
  TimePoint paused_until{};     // after a broadcast, or for the silence below
  bool awaits_silence = false;  // on a serial line, after a timeout
};
BOOST_DESCRIBE_STRUCT(SharedLinkRecord, (),
                      (route, outlet, link, requests, next_id, quiet_until, answered, session, paused_until,
                       awaits_silence))

// One-way messages that wait for a shared link, and no longer belong to a client.
struct QueueRecord {
  std::shared_ptr<const Route> route{};
  uint32_t outlet = 0;
  FramesRecord frames{};
};
BOOST_DESCRIBE_STRUCT(QueueRecord, (), (route, outlet, frames))

// What moves in one step, from one worker to one worker.
struct MigrationBatch {
  size_t worker = 0;
  size_t worker_count = 0;
  std::vector<ConnectionRecord> connections{};
  std::vector<SharedLinkRecord> shared_links{};
  std::vector<QueueRecord> queues{};

  bool empty() const { return connections.empty() && shared_links.empty() && queues.empty(); }
};
BOOST_DESCRIBE_STRUCT(MigrationBatch, (), (worker, worker_count, connections, shared_links, queues))

// Visits the client's channel and those of its own links.
void for_each_channel(auto& connection, const auto& visit) {
  visit(connection.channel);
  for (auto& outlet : connection.outlets) {
    for (auto& link : outlet.links) visit(link.channel);
  }
}

}  // namespace culvert
