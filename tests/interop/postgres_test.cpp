#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "tests/interop/peers.h"
#include "tests/support/certificates.h"

namespace culvert::test {
namespace {

// Debian keeps the server's programs out of PATH, and they refuse to run as root. psql would look for a
// certificate in its home.
Command postgres_program(const std::string& name, const Command& arguments) {
  Command command{"env", "HOME=/nonexistent"};
  if (::geteuid() == 0)
    command.insert(command.end(), {"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"});
  command.push_back(std::filesystem::directory_iterator("/usr/lib/postgresql")->path() / "bin" / name);
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Command psql_to(const std::string& address, const std::string& settings = "") {
  return postgres_program("psql", {"--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1",
                                   "user=test dbname=postgres hostaddr=" + address.substr(0, address.find(':')) +
                                       " port=" + port_of(address) + " " + settings});
}

// A server that offers TLS, and has `name` as its cluster_name.
struct Database {
  Database(const std::string& name, const Certificate& certificate, const std::string& host = "127.0.0.1")
      : address(free_address(host)) {
    dir.write("cert", read_file(certificate.cert));
    std::filesystem::permissions(dir.write("key", read_file(certificate.key)), std::filesystem::perms::owner_read);
    if (::geteuid() == 0) output_of({"chown", "-R", "nobody", dir.path()});
    output_of(
        postgres_program("initdb", {"--no-sync", "--no-locale", "--auth=trust", "--username=test", dir / "data"}));
    server.emplace(postgres_program("postgres", {"-D", dir / "data", "-F", "-h", host, "-p", port_of(address), "-k", "",
                                                 "--cluster_name=" + name, "--ssl=on", "--ssl_cert_file=../cert",
                                                 "--ssl_key_file=../key"}),
                   address);
    EXPECT_TRUE(eventually([&] { return run(psql_to(address)).status == 0; })) << server->err();
  }

  // A server that is killed leaves its shared memory behind.
  ~Database() {
    server->signal(SIGINT);
    EXPECT_TRUE(server->wait());
  }

  TempDir dir;
  std::string address;
  std::optional<Peer> server;
};

TEST(Postgres, PsqlIsRoutedByItsHostNameAndCanCancelAQuery) {
  Authority authority;
  const Certificate site = authority.issue({.names = {"*.db.example.test", "127.0.0.1"}});
  const Database orders("orders", site), reports("reports", site);
  const std::string verified = "sslmode=verify-full sslrootcert=" + orders.dir.write("ca", read_file(authority.ca()));
  const Example passing("postgres-sni.yaml",
                        {{"POSTGRES_ORDERS", orders.address}, {"POSTGRES_REPORTS", reports.address}});
  const Culvert terminating(R"(
upstreams:
  orders: {servers: [@orders], tls: {starttls: postgres, ca: @ca}, health: {timeout: 10s}}
listeners:
  main:
    listen: @main
    starttls: postgres
    tls: {cert: @cert, key: @key}
    routes: [{sni: orders.db.example.test, pipeline: [forward: {to: orders}]}]
    pipeline: [forward: {to: @reports}]
)",
                            {{"orders", orders.address},
                             {"reports", reports.address},
                             {"ca", authority.ca()},
                             {"cert", site.cert},
                             {"key", site.key}});
  ASSERT_TRUE(terminating.becomes("orders", orders.address, "up"));

  for (const std::string& address : {passing.address("POSTGRES_LISTEN"), terminating.address()}) {
    const Command to_orders = psql_to(address, verified + " host=orders.db.example.test");
    const Command to_reports = psql_to(address, verified + " host=reports.db.example.test");
    const std::string who = "select current_setting('cluster_name'), ssl from pg_stat_ssl where pid = pg_backend_pid()";
    EXPECT_EQ(output_of(to_orders, who), "orders|t\n");
    EXPECT_EQ(output_of(to_reports, who), address == terminating.address() ? "reports|f\n" : "reports|t\n");

    Process slow(to_orders, {.input = "select pg_sleep(100);"});
    const std::string sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    ASSERT_TRUE(eventually([&] { return output_of(to_orders, sleepers) == "1\n"; }));
    slow.signal(SIGINT);
    ASSERT_TRUE(slow.wait());
    EXPECT_TRUE(contains(slow.err(), "canceling statement due to user request")) << slow.err();
  }
  EXPECT_TRUE(contains(run(psql_to(terminating.address(), "sslmode=disable")).err, "FATAL:  this port requires TLS"));
}

// Answers as Patroni's REST API does, in HTTP/1.0.
Server::Handler patroni_api(const std::atomic<int>& primary, int node) {
  return [&primary, node](Socket& socket) {
    const bool has_role =
        socket.read_until("\r\n\r\n").starts_with(primary == node ? "GET /primary " : "GET /replica ");
    socket.send(has_role ? "HTTP/1.0 200 OK\r\n\r\n" : "HTTP/1.0 503 Service Unavailable\r\n\r\n");
    socket.send(R"({"state": "running"})");
  };
}

TEST(Postgres, ClientsFollowAPatroniSwitchover) {
  Authority authority;
  const Database one("one", authority.server(), "127.0.0.11"), two("two", authority.server(), "127.0.0.12");
  std::atomic<int> primary = 1;
  const std::string port = port_of(free_address());
  const Server api_one(patroni_api(primary, 1), "127.0.0.11:" + port),
      api_two(patroni_api(primary, 2), "127.0.0.12:" + port);
  const Fields cluster{
      {"POSTGRES_1", one.address}, {"POSTGRES_2", two.address}, {"PATRONI_PORT", port}, {"CHECK_INTERVAL", "100ms"}};
  const Example culvert("patroni.yaml", cluster);
  const Command to_primary = psql_to(culvert.address("PRIMARY_LISTEN"));
  const Command to_replica = psql_to(culvert.address("REPLICAS_LISTEN"));
  const std::string who = "show cluster_name;\n";
  EXPECT_EQ(output_of(to_replica, who), "two\n");
  Process session(to_primary, {.open_input = true});
  session.write(who);
  ASSERT_TRUE(eventually([&] { return session.out() == "one\n"; })) << session.err();

  primary = 2;
  ASSERT_TRUE(culvert.closes_one_for("server_down"));
  session.write(who);
  EXPECT_EQ(session.wait(), 2) << "it must not go on with what is now a replica";
  ASSERT_TRUE(culvert.becomes("primary", two.address, "up") && culvert.becomes("replicas", one.address, "up") &&
              culvert.becomes("replicas", two.address, "down"));
  EXPECT_EQ(output_of(to_primary, who), "two\n");
  EXPECT_EQ(output_of(to_replica, who), "one\n");
}

TEST(Postgres, ATransactionLivesThroughAnUpgrade) {
  Authority authority;
  const Database database("main", authority.server());
  const Culvert culvert(config_with({.servers = {database.address}, .listener = "starttls: postgres"}));
  const Command psql = psql_to(culvert.address(), "sslmode=require");
  output_of(psql, "create table t (n int);");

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
}

}  // namespace
}  // namespace culvert::test
