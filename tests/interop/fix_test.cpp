#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

TEST(QuickFix, ASessionWithChangedFieldsFillsAGapAndLivesThroughAnUpgrade) {
  const TempDir dir;
  output_of({"g++", "-std=c++14", "-w", kInteropDir + "quickfix_peers.cc", "-lquickfix", "-o", dir / "peers"});
  const Culvert culvert(R"(
listeners:
  main:
    listen: @main
    pipeline:
      - decode: fix
      - {when: {fix.11: lost, fix.43: {exists: false}}, drop: true}
      - set: {fix.49: MEMBER-0001}
      - {when: {fix.35: D}, set: {fix.1: ACCOUNT-7, fix.50: trader}}
      - forward: {to: @exchange}
    reply_pipeline: [decode: fix, set: {fix.56: DESK}]
)");
  Process peers({dir / "peers", port_of(culvert.address("exchange")), port_of(culvert.address()), "60"},
                {.open_input = true});
  const auto prints = [&](const std::string& text) { return eventually([&] { return contains(peers.out(), text); }); };
  ASSERT_TRUE(prints("desk is logged on")) << peers.out();
  peers.write("lost\nnext\n");
  ASSERT_TRUE(prints("|56=DESK|11=next|")) << peers.out();
  for (const char* part : {"|35=2|", "|43=Y|49=MEMBER-0001|50=trader|", "|1=ACCOUNT-7|11=lost|", "|56=DESK|11=lost|"}) {
    EXPECT_TRUE(contains(peers.out(), part)) << part << '\n' << peers.out();
  }
  upgrade_fully(culvert);
  peers.write("test\n");
  EXPECT_TRUE(prints("|56=DESK|112=test|")) << "no Heartbeat\n" << peers.out();
  EXPECT_TRUE(culvert.access_log().empty());
}

}  // namespace
}  // namespace culvert::test
