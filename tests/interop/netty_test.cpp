#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

TEST(Netty, KryoObjectsPassBetweenATwoByteAndAFourBytePrefix) {
  std::string jars;
  for (const std::string jar : {"netty-common", "netty-buffer", "netty-transport", "netty-codec", "netty-resolver",
                                "jctools-core", "kryo", "minlog", "objenesis", "reflectasm", "asm"}) {
    jars += "/usr/share/java/" + jar + ".jar:";
  }
  const Example culvert("netty-gateway.yaml");
  EXPECT_EQ(output_of({"java", "-XX:TieredStopAtLevel=1", "-cp", jars, kInteropDir + "KryoPeers.java",
                       port_of(culvert.address("GATEWAY_SERVER")), port_of(culvert.address("GATEWAY_LISTEN"))}),
            "200 of 200 right\n");
  EXPECT_EQ(culvert.access_entry()["reply_messages"], "200");
}

}  // namespace
}  // namespace culvert::test
