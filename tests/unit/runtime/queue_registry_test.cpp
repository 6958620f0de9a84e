#include "core/runtime/queue_registry.h"

#include <gmock/gmock.h>

#include "tests/support/files.h"
#include "tests/support/wait.h"

namespace culvert {
namespace {

class QueueRegistryTest : public testing::Test {
 protected:
  // From the upstreams' names to those of their files.
  Spec with_queues(const std::map<std::string, std::string>& files, uint64_t max_size = kMiB) const {
    Spec spec;
    for (const auto& [name, file] : files) {
      spec.upstreams.push_back(
          std::make_shared<UpstreamSpec>(UpstreamSpec{.name = name, .queue = QueueSpec{dir_ / file, max_size}}));
    }
    return spec;
  }

  static std::string refusal(QueueRegistry& registry, const Spec& spec) {
    try {
      registry.configure(spec);
      return "none";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  static UpstreamReport report(QueueRegistry& registry, const std::string& name) {
    std::vector<UpstreamReport> reports{{.name = name}};
    registry.add_to(reports);
    return reports.front();
  }

  test::TempDir dir_;
  QueueRegistry serving_{1, true};
  const FramesRecord two_messages_{.bytes = "ab", .sizes = {1, 1}};
};

TEST_F(QueueRegistryTest, AFileKeepsItsStoreUnderANewNameAndSize) {
  serving_.configure(with_queues({{"old", "a"}}));
  const auto store = serving_.stores().at("old");
  store->append(two_messages_);
  EXPECT_TRUE(serving_.configure(with_queues({{"new", "./a"}}, 1)).empty());
  EXPECT_EQ(serving_.stores().at("new"), store);
  EXPECT_FALSE(store->has_room());
  EXPECT_EQ(report(serving_, "new").queued, 2);
  EXPECT_EQ(serving_.configure(with_queues({{"new", "b"}})).size(), 1);
}

TEST_F(QueueRegistryTest, ARefusedReloadChangesNothing) {
  serving_.configure(with_queues({{"one", "a"}}));
  const QueueStores before = serving_.stores();
  dir_.link("link", dir_ / "b");
  EXPECT_EQ(refusal(serving_, with_queues({{"one", "b"}, {"two", "link"}})),
            "upstream two: cannot use the queue " + dir_ / "link" + ": upstream one has the same file");
  EXPECT_EQ(serving_.stores(), before);
  QueueRegistry other(2, true);
  EXPECT_EQ(refusal(other, with_queues({{"one", "b"}})), "none");
}

TEST_F(QueueRegistryTest, ACandidateChecksItsFilesAndOpensThemLater) {
  serving_.configure(with_queues({{"one", "a"}}));
  serving_.stores().at("one")->append(two_messages_);
  QueueRegistry other(2, true);
  other.configure(with_queues({{"one", "b"}}));

  QueueRegistry candidate(1, false);
  EXPECT_THAT(refusal(candidate, with_queues({{"one", "b"}})), testing::HasSubstr("in use by another daemon"));
  candidate.configure(with_queues({{"one", "a"}}));
  EXPECT_TRUE(candidate.stores().empty());
  candidate.open();
  for (const auto& leaving : serving_.give_up()) leaving->close_soon(queue::DiskQueue::Closing::for_now);
  EXPECT_TRUE(serving_.stores().empty());
  EXPECT_TRUE(test::eventually([&] { return report(candidate, "one").queued == 2; }));
}

TEST_F(QueueRegistryTest, LossesOutlastTheirStore) {
  serving_.configure(with_queues({{"one", "a"}}));
  const auto store = serving_.stores().at("one");
  EXPECT_EQ(serving_.close(), 0);
  store->append(two_messages_);
  report(serving_, "one");
  serving_.open();
  EXPECT_EQ(report(serving_, "one").counters.lost[static_cast<size_t>(LossReason::disk_queue)], 2);
}

}  // namespace
}  // namespace culvert
