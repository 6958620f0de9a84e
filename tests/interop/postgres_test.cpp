#include <unistd.h>

#include <filesystem>

#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

// Debian keeps the server's programs out of PATH, and they refuse to run as root.
Command postgres_program(const std::string& name, const Command& arguments) {
  Command command;
  if (::geteuid() == 0) command = {"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"};
  command.push_back(std::filesystem::directory_iterator("/usr/lib/postgresql")->path() / "bin" / name);
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

TEST(Postgres, ATransactionLivesThroughAnUpgrade) {
  const TempDir dir;
  if (::geteuid() == 0) output_of({"chown", "nobody", dir.path()});
  output_of(postgres_program("initdb", {"--no-sync", "--no-locale", "--auth=trust", "--username=test", dir / "data"}));
  const std::string address = free_address();
  Peer postgres(
      postgres_program("postgres", {"-D", dir / "data", "-F", "-h", "127.0.0.1", "-p", port_of(address), "-k", ""}),
      address);
  const Culvert culvert(config_with({.servers = {address}}));
  const Command psql =
      postgres_program("psql", {"--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1",
                                "postgresql://test@" + culvert.address() + "/postgres"});
  ASSERT_TRUE(eventually([&] { return run(psql, "create table t (n int);").status == 0; })) << postgres.err();

  Process session(psql, {.open_input = true});
  session.write("begin; insert into t values (1); select 'begun';\n");
  ASSERT_TRUE(eventually([&] { return session.out() == "begun\n"; })) << session.err();
  const pid_t old_engine = culvert.engine();
  culvert.must({"upgrade"});
  ASSERT_NE(culvert.engine(), old_engine);
  EXPECT_EQ(output_of(psql, "select count(*) from t;"), "0\n");
  session.write("insert into t values (2); commit;\n");
  session.close_input();
  EXPECT_EQ(session.wait(), 0) << session.err();
  EXPECT_EQ(output_of(psql, "select sum(n) from t;"), "3\n");
  postgres.stop();  // or its shared memory would stay
}

}  // namespace
}  // namespace culvert::test
