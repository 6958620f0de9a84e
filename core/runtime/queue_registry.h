#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/queue/disk_queue.h"
#include "core/stats/report.h"

namespace culvert {

// The upstreams' disk queues, through reloads and upgrades. For the control thread.
class QueueRegistry {
 public:
  // Queues that the workers are to let go of, after which each must be told to close.
  using Leaving = std::vector<std::shared_ptr<queue::DiskQueue>>;

  // Unless `is_holding`, it only checks the files until open().
  QueueRegistry(queue::ServiceId service, bool is_holding) : service_(service), is_holding_(is_holding) {}

  // Changes everything or, throwing with the path and the cause, nothing.
  Leaving configure(const Spec& spec);
  bool open();  // returns false if it was holding already
  Leaving give_up();
  QueueStores stores() const;

  // Waits for the queues that are leaving, so that their losses are known.
  void wait_for_leaving(TimePoint deadline);
  // Closes all queues, and returns the number of messages that could not be written.
  uint64_t close();

  void add_to(std::vector<UpstreamReport>& reports);

 private:
  struct Entry {
    std::string upstream;
    QueueSpec spec;
    std::shared_ptr<queue::DiskQueue> queue{};  // after give_up(), only for its number of messages
  };

  void collect_losses();

  const queue::ServiceId service_;
  bool is_holding_;
  std::vector<Entry> entries_;
  std::vector<Entry> leaving_;                    // kept until closed, so that no worker has to wait in a destructor
  std::map<std::string, UpstreamCounters> lost_;  // by upstream
};

}  // namespace culvert
