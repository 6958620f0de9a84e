#include <numeric>
#include <unordered_set>

#include "daemon/handover/codec.h"

namespace culvert::handover {
namespace {

void insist(bool holds, const char* fault) {
  if (!holds) throw Error(std::string("bad hand-over record: ") + fault);
}

void check_frames(const FramesRecord& frames) {
  insist(std::accumulate(frames.sizes.begin(), frames.sizes.end(), uint64_t{0}) == frames.bytes.size(),
         "the sizes of frames do not add up to their bytes");
  insist(frames.keys.empty() || frames.keys.size() == frames.sizes.size(), "only some frames have a key");
  insist(frames.sent <= (frames.sizes.empty() ? 0 : frames.sizes.front()), "more was sent than the frame holds");
}

void check_connection(const ConnectionRecord& connection) {
  insist((connection.route != nullptr) != connection.handshake.has_value(),
         "a connection needs either a route or a handshake");
  check_frames(connection.waiting);
  for (const LinkRecord& link : connection.links) check_frames(link.frames);
  for (const MirrorRecord& mirror : connection.mirrors) {
    check_frames(mirror.waiting);
    if (mirror.link) check_frames(mirror.link->frames);
  }
}

void check_shared_link(const SharedLinkRecord& shared, const std::unordered_set<uint64_t>& connections) {
  insist(shared.route != nullptr, "a shared link has no route");
  check_frames(shared.link.frames);
  for (const RequestRecord& request : shared.requests) {
    insist(request.connection == 0 || connections.contains(request.connection), "a request's client is missing");
  }
  for (const uint64_t rider : shared.riders) insist(connections.contains(rider), "a shared link's client is missing");
}

}  // namespace

void validate(const MigrationBatch& batch) {
  insist(batch.worker < batch.worker_count, "the batch's worker does not exist");
  std::unordered_set<uint64_t> ids;
  for (const ConnectionRecord& connection : batch.connections) {
    insist(connection.id != 0 && ids.insert(connection.id).second, "a connection has no id of its own");
    check_connection(connection);
  }
  for (const SharedLinkRecord& shared : batch.shared_links) check_shared_link(shared, ids);
  for (const StrandedRecord& stranded : batch.stranded) {
    insist(stranded.route != nullptr, "stranded messages have no route");
    check_frames(stranded.frames);
  }
}

}  // namespace culvert::handover
