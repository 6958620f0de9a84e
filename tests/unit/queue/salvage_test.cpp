#include <random>

#include "tests/unit/queue/queue_test.h"

namespace culvert::queue {
namespace {

class SalvageTest : public QueueTest {
 protected:
  void zero_page(size_t number) const { overwrite((number - 1) * kPageSize, std::string(kPageSize, '\0')); }
  void spoil_row(int number) const { overwrite(test::read_file(path_).find(fmt::format(".{} row", number)), "!"); }

  // Checks the order and the books, and that the queue works afterwards. Returns the number of rows that were lost.
  size_t drain_what_is_left(size_t rows) {
    const std::vector<int> found = drain();
    EXPECT_EQ(std::ranges::adjacent_find(found, std::greater_equal()), found.end());
    append(0, 2);
    EXPECT_EQ(queue_->close(), 0);
    EXPECT_EQ(queue_->take_lost(), (rows - found.size()) * kMessagesInRow) << logged();
    open();
    EXPECT_EQ(drain(), numbers(0, 2));
    queue_.reset();
    return rows - found.size();
  }
};

TEST_F(SalvageTest, AFlippedByteCostsOneRow) {
  fill(200, 16 * kKiB);
  spoil_row(150);
  open();
  EXPECT_EQ(drain_what_is_left(200), 1);
}

TEST_F(SalvageTest, RowsThatWereTakenAreNeitherRepeatedNorLost) {
  fill(200, 16 * kKiB);
  open();
  const std::array held{take().id, take().id};
  spoil_row(1);
  spoil_row(150);
  EXPECT_EQ(drain(160).back(), 162);
  for (const QueueStore::RowId row : held) queue_->remove(row);
  EXPECT_EQ(queue_->take_lost(), kMessagesInRow);
  EXPECT_NE(queue_->last_lost_at(), std::chrono::system_clock::time_point());
  EXPECT_EQ(drain_what_is_left(37), 0);
}

TEST_F(SalvageTest, NoRowIsLostWithTheHeaderOrTheTreesRoot) {
  for (const size_t page : {1, 2, 3}) {
    fill(1000);
    zero_page(page);
    open();
    EXPECT_EQ(drain_what_is_left(1000), 0) << page;
  }
  EXPECT_THAT(logged(), HasSubstr(path_ + " is damaged"));
  EXPECT_THAT(logged(), HasSubstr("messages kept: 4000, lost: 0 or more"));
}

TEST_F(SalvageTest, ATruncatedFileKeepsItsStart) {
  fill(100, 16 * kKiB);
  std::filesystem::resize_file(path_, std::filesystem::file_size(path_) / 2 + 1);
  open();
  EXPECT_NEAR(drain_what_is_left(100), 50, 5);
}

TEST_F(SalvageTest, RemovedRowsDoNotComeBack) {
  fill(3000);
  open();
  drain(2000);
  queue_.reset();
  zero_page(3);
  open();
  EXPECT_EQ(drain(), numbers(2000, 3000));
}

TEST_F(SalvageTest, RowsThatAreOnlyInTheLogAreKept) {
  fill(1000);
  {
    FileLock lock = FileLock::acquire(path_, kService).value();
    QueueFile file(lock);
    file.transact([&] { file.insert(1000, numbered_row(1000, 16 * kKiB)); });
  }
  spoil_row(700);
  open();
  EXPECT_EQ(drain_what_is_left(1001), 1);
}

TEST_F(SalvageTest, AnInterruptedSalvageGoesOn) {
  fill(10);
  std::filesystem::copy_file(path_, path_ + "-salvage");
  zero_page(3);
  open();
  EXPECT_EQ(drain_what_is_left(10), 0);
  EXPECT_FALSE(std::filesystem::exists(path_ + "-salvage"));
}

TEST_F(SalvageTest, TheBooksAddUpAfterRandomDamage) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::filesystem::remove(path_);
    const int rows = seed % 2 == 0 ? 2000 : 30;
    fill(rows, seed % 2 == 0 ? 25 : 20 * kKiB);
    const size_t pages = std::filesystem::file_size(path_) / kPageSize;
    for (int count = 0; count < 3; ++count) {
      const size_t page = kLedgerPage + 1 + random() % (pages - kLedgerPage);
      const size_t offset = random() % (count == 0 ? kPageSize : 16);  // the structure is at the start
      seed % 5 == 0 ? zero_page(page) : overwrite((page - 1) * kPageSize + offset, std::string(1, random()));
    }
    open();
    drain_what_is_left(rows);
  }
}

}  // namespace
}  // namespace culvert::queue
