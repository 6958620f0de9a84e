#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

Peer start_hl7_system(const std::string& name, const std::string& address = free_address()) {
  return {{"/usr/bin/python3", kInteropDir + "hl7_peer.py", "serve", port_of(address), name}, address};
}

std::string acknowledgements(const std::string& address, Command types) {
  types.insert(types.begin(), {"/usr/bin/python3", kInteropDir + "hl7_peer.py", "send", port_of(address), "8"});
  return output_of(types);
}

TEST(PythonHl7, TheRouterPicksASystemByTypeInBothModesOfAcknowledgement) {
  const Peer patients = start_hl7_system("PAT"), lab = start_hl7_system("LAB");
  const Example culvert("hl7-router.yaml", {{"HL7_PATIENTS", patients.address}, {"HL7_LAB", lab.address}});
  EXPECT_EQ(acknowledgements(culvert.address("HL7_LISTEN"), {"ADT^A01", "ORU^R01+", "SIU^S12", "ADT^A08-", "ORM^O01"}),
            "PAT:AA LAB:CA LAB:AA HUB:AR PAT:CA LAB:AA\n");
}

TEST(PythonHl7, SendersWithEqualControlIdsShareOneConnection) {
  const Peer lab = start_hl7_system("LAB");
  const Culvert culvert(config_with({.servers = {lab.address}, .pipeline = R"([decode: mllp, forward: {
      to: pool, mode: multiplex, connections: 1, last_reply: {hl7.MSA.1: {not: CA}},
      match: {field: hl7.MSH.10, reply_field: hl7.MSA.2, rewrite: false}}])"}));
  EXPECT_EQ(acknowledgements(culvert.address(), {"ORU^R01+", "ORU^R01", "ORU^R01+"}),
            "LAB:CA LAB:AA LAB:AA LAB:CA LAB:AA\n");
}

}  // namespace
}  // namespace culvert::test
