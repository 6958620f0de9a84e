#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/connection/listener.h"
#include "core/net/descriptor.h"
#include "core/pipeline/pipeline.h"
#include "core/stats/connection_info.h"
#include "core/tls/tls_session.h"

// Connections out of service, as plain data: on their way to another worker or to the next process. The described
// fields are the hand-over format (docs/handover-format.md); the others only ever move within a process. The strings
// `unsent`, `unread` and `bytes` hold any bytes.
namespace culvert {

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

struct ChannelRecord {
  Descriptor socket{};
  std::string unsent{};
  InputState input = InputState::open;
  OutputState output = OutputState::open;
  int error = 0;  // an errno value that the socket has already reported
  std::unique_ptr<TlsSession> tls{};
};
BOOST_DESCRIBE_STRUCT(ChannelRecord, (), (socket, unsent, input, output, error))

struct FlowRecord {
  std::string unread{};  // received, and not yet through the pipeline
  PipelineState state{};
  Duration frame_age{};  // of an unfinished frame, less the pauses
  bool over = false;
};
BOOST_DESCRIBE_STRUCT(FlowRecord, (), (unread, state, frame_age, over))

// Whole frames. The sizes add up to `bytes`; `keys` is empty or has one for each.
struct FramesRecord {
  std::string bytes{};
  std::vector<uint32_t> sizes{};
  std::vector<uint64_t> keys{};
  size_t sent = 0;  // of the first frame
};
BOOST_DESCRIBE_STRUCT(FramesRecord, (), (bytes, sizes, keys, sent))

// A connection to a server.
struct LinkRecord {
  std::string server{};  // its address
  ChannelRecord channel{};
  FramesRecord frames{};  // spread and multiplex: not yet written in full
  FlowRecord replies{};   // spread and multiplex
  bool retiring = false;  // takes no more frames
};
BOOST_DESCRIBE_STRUCT(LinkRecord, (), (server, channel, frames, replies, retiring))

struct MirrorRecord {
  std::optional<LinkRecord> link{};
  FramesRecord waiting{};
  bool cut_off = false;
};
BOOST_DESCRIBE_STRUCT(MirrorRecord, (), (link, waiting, cut_off))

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
  std::vector<LinkRecord> links{};      // connection mode: none before it connects, then one; spread: any number
  FramesRecord waiting{};               // spread and multiplex: requests that have no link yet
  std::vector<MirrorRecord> mirrors{};  // those of the requests, then those of the replies
  Admission admission{};
};
BOOST_DESCRIBE_STRUCT(ConnectionRecord, (),
                      (id, listener, route, handshake, client, dialled, started, active, server_ended_first, channel,
                       requests, replies, request_traffic, reply_traffic, links, waiting, mirrors))

struct RequestRecord {
  uint64_t connection = 0;  // the id of one in the same batch; 0 if it has left
  TimePoint sent{};
  TimePoint deadline{};
  uint64_t id = 0;
  uint64_t original_id = 0;
  bool abandoned = false;
};
BOOST_DESCRIBE_STRUCT(RequestRecord, (), (connection, sent, deadline, id, original_id, abandoned))

// A multiplexed connection to a server.
struct SharedLinkRecord {
  std::shared_ptr<const Route> route{};  // any that uses it
  LinkRecord link{};
  Descriptor lease{};  // none without `connections`
  std::vector<RequestRecord> requests{};
  std::vector<uint64_t> riders{};  // with `match: none`, the connections in the same batch that write to it
  uint64_t next_id = 0;
  TimePoint heard{};
  TimePoint quiet_until{};  // request_gap
};
BOOST_DESCRIBE_STRUCT(SharedLinkRecord, (), (route, link, lease, requests, riders, next_id, heard, quiet_until))

// One-way multiplexed messages whose link failed before it wrote them.
struct StrandedRecord {
  std::shared_ptr<const Route> route{};
  FramesRecord frames{};
};
BOOST_DESCRIBE_STRUCT(StrandedRecord, (), (route, frames))

// What moves in one step, from one worker to one worker.
struct MigrationBatch {
  size_t worker = 0;
  size_t worker_count = 0;
  std::vector<ConnectionRecord> connections{};
  std::vector<SharedLinkRecord> shared_links{};
  std::vector<StrandedRecord> stranded{};

  bool empty() const { return connections.empty() && shared_links.empty() && stranded.empty(); }
};
BOOST_DESCRIBE_STRUCT(MigrationBatch, (), (worker, worker_count, connections, shared_links, stranded))

}  // namespace culvert
