#include "core/stream/relay_table.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <system_error>
#include <vector>

namespace culvert {
namespace {

Descriptor copy_of(const Descriptor& file) { return Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)); }

// A relay of an earlier release goes on writing at the offsets in docs/handover-format.md.
TEST(RelayTable, KeepsItsLayout) {
  using S = RelayStatus;
  const std::vector<size_t> offsets{offsetof(S, acknowledged),
                                    offsetof(S, transmitted),
                                    offsetof(S, window),
                                    offsetof(S, error),
                                    offsetof(S, input),
                                    offsetof(S, has_fin),
                                    offsetof(S, is_unanswered),
                                    offsetof(S, is_established),
                                    offsetof(S, was_refused),
                                    offsetof(S, awaits_handshake),
                                    offsetof(S, wants_close_notify),
                                    offsetof(S, has_finished),
                                    offsetof(S, close),
                                    offsetof(S, written),
                                    offsetof(S, keepalive_ns),
                                    offsetof(S, local_ip),
                                    offsetof(S, local_port),
                                    offsetof(S, server_name),
                                    offsetof(S, alpn),
                                    offsetof(S, peer_name),
                                    offsetof(S, failure)};
  EXPECT_EQ(offsets,
            (std::vector<size_t>{0, 4, 8, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 24, 32, 40, 56, 58, 316, 574, 1600}));

  const auto table = RelayTable::create();
  (*table)[510].input = S::Input::failed;
  uint8_t byte = 0;
  ASSERT_EQ(pread(table->file().get(), &byte, 1, 2048 * 511 + 13), 1);
  EXPECT_EQ(byte, 3);
}

TEST(RelayTable, IsMappedOnceHoweverOftenItIsReceived) {
  const auto table = RelayTable::create();
  table->add_session();
  EXPECT_EQ(RelayTable::open(copy_of(table->file())), table);
  EXPECT_EQ(RelayTable::count_sessions(), (std::map<pid_t, size_t>{{getpid(), 1}}));
}

TEST(RelayTable, RefusesAFileThatIsTooShort) {
  EXPECT_THROW(RelayTable::open(Descriptor(open("/dev/null", O_RDWR | O_CLOEXEC))), std::system_error);
}

TEST(RelayTable, LeavesOutANameThatDoesNotFit) {
  SharedText<4> text{};
  text.set("four");
  EXPECT_EQ(text.view(), "four");
  text.set("fours");
  EXPECT_EQ(text.view(), "");
}

}  // namespace
}  // namespace culvert
