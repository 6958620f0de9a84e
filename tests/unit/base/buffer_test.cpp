#include "core/base/buffer.h"

#include <gtest/gtest.h>

#include <random>
#include <thread>

namespace culvert {
namespace {

TEST(Buffer, HoldsNoMemoryOnceConsumed) {
  const int64_t before = Buffer::held_by_thread();
  Buffer buffer("hello");
  EXPECT_EQ(Buffer::held_by_thread() - before, buffer.capacity());
  buffer.consume(2);
  EXPECT_EQ(buffer.view(), "llo");
  buffer.consume(3);
  EXPECT_EQ(buffer.capacity(), 0);
  EXPECT_EQ(Buffer::held_by_thread(), before);
}

TEST(Buffer, AddsOnlyWhatIsCommitted) {
  Buffer buffer("a");
  const MutableBytes room = buffer.prepare(1000);
  ASSERT_GE(room.size(), 1000);
  room[0] = 'b';
  EXPECT_EQ(buffer.view(), "a");
  buffer.commit(1);
  EXPECT_EQ(buffer.view(), "ab");
}

TEST(Buffer, MovingLeavesNothingBehind) {
  const int64_t before = Buffer::held_by_thread();
  Buffer target("old");
  target = Buffer("new");
  const Buffer last(std::move(target));
  EXPECT_EQ(last.view(), "new");
  EXPECT_EQ(Buffer::held_by_thread() - before, last.capacity());
}

TEST(Buffer, ShrinksAroundASmallRest) {
  Buffer buffer(std::string(kMiB, 'x') + "end");
  buffer.consume(kMiB);
  buffer.shrink();
  EXPECT_EQ(buffer.view(), "end");
  EXPECT_LE(buffer.capacity(), kKiB);
}

TEST(Buffer, AQueueThatNeverEmptiesStaysSmall) {
  Buffer buffer("x");
  for (int i = 0; i < 10'000; ++i) {
    buffer.append(std::string(100, 'y'));
    buffer.consume(100);
  }
  EXPECT_LE(buffer.capacity(), kKiB);
}

TEST(Buffer, AgreesWithAStringUnderRandomUse) {
  const int64_t before = Buffer::held_by_thread();
  std::mt19937 random(1);
  Buffer buffer;
  std::string model;
  for (int step = 0; step < 2000; ++step) {
    const size_t size = random() % (size_t{2} << random() % 20);
    if (random() % 2) {
      const std::string bytes(size, static_cast<char>(step));
      buffer.append(bytes);
      model += bytes;
    } else {
      buffer.consume(size);
      model.erase(0, size);
    }
    if (step % 50 == 0) buffer.shrink();
    ASSERT_TRUE(buffer.view() == model) << "step " << step;
    ASSERT_EQ(Buffer::held_by_thread() - before, buffer.capacity());
  }
}

TEST(Buffer, ReusesALargeBlockOnlyForAMessageOfAboutItsSize) {
  Buffer::drop_spares();
  Buffer(std::string(8 * kMiB, 'x')).clear();
  EXPECT_EQ(Buffer::spare_bytes(), 8 * kMiB);
  EXPECT_EQ(Buffer(std::string(kMiB, 'x')).capacity(), kMiB);
  EXPECT_EQ(Buffer(std::string(4 * kMiB, 'x')).capacity(), 8 * kMiB);
  Buffer::drop_spares();
  EXPECT_EQ(Buffer::spare_bytes(), 0U);
}

TEST(Buffer, MayOutliveTheThreadThatFilledIt) {
  Buffer buffer;
  std::thread([&] { buffer.append("kept"); }).join();
  EXPECT_EQ(buffer.view(), "kept");
}

}  // namespace
}  // namespace culvert
