#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <random>

#include "core/queue/page_reader.h"
#include "tests/unit/queue/queue_test.h"

namespace culvert::queue {
namespace {

using testing::ElementsAre;
namespace fs = std::filesystem;

// What a crash at this moment would leave.
uint64_t committed_messages(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY));
  return PageReader(file.get(), path + "-wal").ledger().value_or(Ledger()).stored.messages;
}

// Stands in for a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

TEST_F(QueueTest, RowsComeInOrderPastTheReadAhead) {
  open();
  EXPECT_FALSE(queue_->has_unread());
  append(0, 200, 16 * kKiB);
  EXPECT_TRUE(queue_->has_unread());
  EXPECT_EQ(queue_->messages(), 200 * kMessagesInRow);
  EXPECT_EQ(drain(50), numbers(0, 50));
  append(200, 300);
  EXPECT_EQ(drain(), numbers(50, 300));
  EXPECT_EQ(queue_->messages(), 0);
  EXPECT_EQ(logged(), "");
}

TEST_F(QueueTest, TakenRowsStayUntilTheyAreRemoved) {
  fill(4);
  open();
  take();
  queue_->remove(take().id);
  queue_->append_taken(numbered_row(4));
  open();
  EXPECT_EQ(queue_->messages(), 4 * kMessagesInRow);
  EXPECT_THAT(drain(), ElementsAre(0, 2, 3, 4));
}

TEST_F(QueueTest, ReleaseReplacesTheTakenRowsAheadOfTheUnread) {
  fill(4);
  open();
  take();
  take();
  EXPECT_FALSE(queue_->claim());
  queue_->release({numbered_row(10), numbered_row(11)});
  ASSERT_TRUE(queue_->claim());
  EXPECT_THAT(drain(1), ElementsAre(10));
  open();
  EXPECT_THAT(drain(), ElementsAre(11, 2, 3));
}

TEST_F(QueueTest, AgreesWithAModelThroughRandomCalls) {
  std::mt19937 random(1);
  std::deque<int> unread;
  std::vector<std::pair<QueueStore::RowId, int>> taken;
  open();
  for (int number = 0; number < 3000; ++number) {
    const size_t choice = random() % 100;
    const size_t size = random() % 4 == 0 ? 32 * kKiB : 25;
    if (choice < 40) {
      queue_->append(numbered_row(number, size));
      unread.push_back(number);
    } else if (choice < 45) {
      taken.emplace_back(queue_->append_taken(numbered_row(number, size)), number);
    } else if (choice < 70 && !unread.empty()) {
      const QueueStore::Row row = take();
      ASSERT_EQ(std::stoi(row.frames.bytes), unread.front());
      taken.emplace_back(row.id, unread.front());
      unread.pop_front();
    } else if (choice < 98 && !taken.empty()) {
      const auto row = taken.begin() + random() % taken.size();
      queue_->remove(row->first);
      taken.erase(row);
    } else if (choice >= 98) {
      std::vector<FramesRecord> first;
      for (; !taken.empty(); taken.pop_back()) {
        first.insert(first.begin(), numbered_row(taken.back().second));
        unread.push_front(taken.back().second);
      }
      queue_->release(std::move(first));
      random() % 8 == 0 ? open() : void(queue_->claim());
    }
    ASSERT_EQ(queue_->messages(), (unread.size() + taken.size()) * kMessagesInRow);
    ASSERT_EQ(queue_->has_unread(), !unread.empty());
  }
  EXPECT_EQ(drain(), std::vector(unread.begin(), unread.end()));
  EXPECT_EQ(logged(), "");
}

TEST_F(QueueTest, RowsSurviveAKill) {
  const auto append_and_die = [this] {
    open();
    append(0, 10);
    await([this] { return committed_messages(path_) == 10 * kMessagesInRow; });
    raise(SIGKILL);
  };
  EXPECT_EXIT(append_and_die(), testing::KilledBySignal(SIGKILL), "");
  open();
  EXPECT_EQ(drain(), numbers(0, 10));
}

TEST_F(QueueTest, MaxSizeBoundsTheRoom) {
  open(1000);
  append(0, 7);
  EXPECT_TRUE(queue_->has_room());
  append(7, 8);
  EXPECT_FALSE(queue_->has_room());
  drain(1);
  EXPECT_TRUE(queue_->has_room());
  queue_->set_max_size(500);
  EXPECT_FALSE(queue_->has_room());
}

TEST_F(QueueTest, DrainingGivesTheSpaceBack) {
  fill(100, 16 * kKiB);
  open();
  drain();
  await([this] { return fs::file_size(path_) <= 3 * kPageSize; });
  append(0, 3);
  open();
  EXPECT_EQ(drain(), numbers(0, 3));
}

TEST_F(QueueTest, AFullDiskKeepsRowsInMemoryAndRecovers) {
  open();
  {
    const FileSizeLimit limit(kMiB);
    append(0, 40, 16 * kKiB);
    await([this] { return !queue_->has_room() && !logged().empty(); });
    EXPECT_THAT(logged(), HasSubstr(path_));
    EXPECT_EQ(drain(5), numbers(0, 5));
  }
  await([this] { return queue_->has_room(); });
  EXPECT_EQ(queue_->close(), 0);
  open();
  EXPECT_EQ(drain(), numbers(5, 40));
}

TEST_F(QueueTest, AFullDiskStillRecordsRemovals) {
  fill(100, 16 * kKiB);
  const FileSizeLimit limit(fs::file_size(path_));
  open();
  append(100, 110, 16 * kKiB);
  await([this] { return !queue_->has_room(); });
  EXPECT_EQ(drain(50), numbers(0, 50));
  EXPECT_EQ(queue_->close(), 0);
  open();
  EXPECT_EQ(drain(), numbers(50, 110));
}

TEST_F(QueueTest, DrainsWhenNothingCanBeWritten) {
  fill(100, 16 * kKiB);
  open();
  const FileSizeLimit limit(0);
  append(100, 110);
  EXPECT_EQ(drain(), numbers(0, 110));
  EXPECT_EQ(queue_->close(), 0);
  EXPECT_EQ(fs::file_size(path_), 0);
}

TEST_F(QueueTest, WhatCannotBeWrittenAtTheCloseIsCounted) {
  open();
  uint64_t lost = 0;
  {
    const FileSizeLimit limit(kMiB);
    append(0, 40, 16 * kKiB);
    lost = queue_->close();
  }
  EXPECT_GT(lost, 0);
  EXPECT_EQ(queue_->take_lost(), lost);
  EXPECT_THAT(logged(), HasSubstr(fmt::format("could not be written: {}", lost)));
  open();
  EXPECT_EQ(drain(), numbers(0, 40 - lost / kMessagesInRow));
}

TEST_F(QueueTest, TheNextEngineWaitsForTheFile) {
  open();
  append(0, 2);
  std::optional<DiskQueue> next(std::in_place, QueueSpec{path_}, kService);
  next->append(numbered_row(3));
  EXPECT_TRUE(next->has_unread());
  EXPECT_FALSE(next->take());
  queue_->close_soon(DiskQueue::Closing::for_now);
  append(2, 3);  // the claim keeps it open
  queue_->release({});
  await([&] { return next->has_room(); });
  next.reset();
  open();
  EXPECT_EQ(drain(), numbers(0, 4));
  EXPECT_EQ(logged(), "");
}

TEST_F(QueueTest, ClosingForGoodWarnsOfWhatIsLeft) {
  fill(2);
  open();
  queue_->close_soon(DiskQueue::Closing::for_good);
  queue_->close();
  EXPECT_THAT(logged(), HasSubstr("messages left in its file: 8"));
}

TEST_F(QueueTest, AnotherDaemonIsRefusedByAnyName) {
  open();
  EXPECT_THAT(refusal(kService + 1), HasSubstr("in use by another daemon"));
  path_ = dir_.link("other.queue", path_);
  EXPECT_THAT(refusal(kService + 1), HasSubstr("in use by another daemon"));
}

TEST_F(QueueTest, AMissingFolderIsRefused) {
  path_ = dir_ / "missing/archive.queue";
  EXPECT_THAT(refusal(), HasSubstr("its folder is missing"));
}

TEST_F(QueueTest, OnlyTheOwnerCanReadItsFiles) {
  dir_.write("archive.queue", "");
  open();
  append(0, 1);
  await([this] { return committed_messages(path_) > 0; });
  for (const auto& file : fs::directory_iterator(dir_.path())) {
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write) << file;
  }
}

}  // namespace
}  // namespace culvert::queue
