// The files of docs/coming-from.md. Patroni's is run in postgres_test.cpp.

#include <re2/re2.h>

#include <atomic>
#include <deque>
#include <set>

#include "tests/interop/peers.h"
#include "tests/support/certificates.h"

namespace culvert::test {
namespace {

std::string migrations_page() { return read_file(CULVERT_SOURCE_DIR "/docs/coming-from.md"); }

TEST(Migrations, HaproxyAcceptsEachOfItsFiles) {
  const TempDir dir;
  const std::string page = migrations_page();
  re2::StringPiece rest(page);
  int files = 0;
  for (std::string file; RE2::FindAndConsume(&rest, "(?s)```haproxy\n(.*?)```", &file); ++files) {
    const Result result = run({"/usr/sbin/haproxy", "-c", "-f", dir.write("haproxy.cfg", file)});
    EXPECT_EQ(result.status, 0) << file << result.out << result.err;
  }
  EXPECT_GE(files, 5);
}

TEST(Migrations, ThePageShowsTheFilesThatAreTested) {
  for (const char* name : {"kubernetes-api.yaml", "galera.yaml", "patroni.yaml", "passive-ftp.yaml"}) {
    const std::string file = read_file(kExamplesDir + name);
    EXPECT_TRUE(contains(migrations_page(), file.substr(file.find("upstreams:")))) << name;
  }
}

// `openssl s_server -HTTP` answers with the file that the path names.
struct ApiServer {
  ApiServer(const std::string& name, const Certificate& site)
      : peer({"openssl", "s_server", "-HTTP", "-accept", address, "-cert", site.cert, "-key", site.key}, address,
             {.directory = dir.path()}) {
    dir.write("version", "HTTP/1.0 200 OK\r\n\r\n" + name);
    set_readiness("200 OK", "ok");
  }

  void set_readiness(const std::string& status, const std::string& body) const {
    dir.write("readyz", "HTTP/1.0 " + status + "\r\n\r\n" + body);
  }

  TempDir dir;
  std::string address = free_address();
  Peer peer;
};

TEST(Migrations, KubernetesClientsReachOnlyReadyApiServersOverTheirOwnTls) {
  Authority authority;
  const Certificate site = authority.server();
  const ApiServer one("one", site), two("two", site);
  const Example culvert("kubernetes-api.yaml",
                        {{"KUBE_API_1", one.address}, {"KUBE_API_2", two.address}, {"CHECK_INTERVAL", "100ms"}});
  const auto who_answers_twice = [&] {
    const std::string url = "https://" + culvert.address("KUBE_LISTEN") + "/version";
    // Debian 12's curl fails on a close with no close_notify, but has the body by then.
    const Command curl{"curl", "-q", "-s", "--noproxy", "*", "--cacert", authority.ca(), url};
    return std::set{run(curl).out, run(curl).out};
  };
  EXPECT_EQ(who_answers_twice(), (std::set<std::string>{"one", "two"}));

  one.set_readiness("500 Internal Server Error", "[-]shutdown failed");
  ASSERT_TRUE(culvert.becomes("apiservers", one.address, "down"));
  EXPECT_CONTAINS(culvert.server("apiservers", one.address)["last_error"], "[-]shutdown failed");
  EXPECT_EQ(who_answers_twice(), std::set<std::string>{"two"});
}

// As clustercheck does under xinetd, it reads no request, miscounts its body, and so ends with a reset.
struct GaleraNode {
  GaleraNode(const std::string& name, const std::string& host, const std::string& check_port)
      : database(answer_as(name), free_address(host)),
        clustercheck(
            [this](Socket& socket) {
              socket.send(is_synced ? "HTTP/1.1 200 OK\r\n" : "HTTP/1.1 503 Service Unavailable\r\n");
              socket.send("Content-Type: text/plain\r\nConnection: close\r\nContent-Length: 40\r\n\r\nThe state.\r\n");
            },
            host + ":" + check_port) {}

  std::atomic<bool> is_synced = true;
  Server database;
  Server clustercheck;
};

TEST(Migrations, GaleraHasOneWriterWhichStaysWhenTheFirstReturns) {
  const std::string check_port = port_of(free_address());
  GaleraNode one("one", "127.0.0.11", check_port), two("two", "127.0.0.12", check_port),
      three("three", "127.0.0.13", check_port);
  const Example culvert("galera.yaml", {{"GALERA_1", one.database.address()},
                                        {"GALERA_2", two.database.address()},
                                        {"GALERA_3", three.database.address()},
                                        {"CLUSTERCHECK_PORT", check_port},
                                        {"CHECK_INTERVAL", "100ms"}});
  Socket first = culvert.connect("GALERA_LISTEN"), second = culvert.connect("GALERA_LISTEN");
  EXPECT_EQ(who_answers(first) + who_answers(second), "oneone");

  one.is_synced = false;
  EXPECT_EQ(first.wait_end(), End::reset);
  Socket third = culvert.connect("GALERA_LISTEN");
  EXPECT_EQ(who_answers(third), "two");

  one.is_synced = true;
  ASSERT_TRUE(culvert.becomes("writer", one.database.address(), "up"));
  Socket fourth = culvert.connect("GALERA_LISTEN");
  EXPECT_EQ(who_answers(third) + who_answers(fourth), "twotwo");
}

TEST(Migrations, EachFtpClientsDataConnectionsReachTheServerThatItLoggedInTo) {
  const std::string port = port_of(free_address());
  const uint16_t first = free_port_range(8);
  const std::string data_ports = std::to_string(first) + "-" + std::to_string(first + 7);
  const TempDir dir;
  std::deque<Peer> servers;
  for (const std::string host : {"127.0.0.11", "127.0.0.12"}) {
    dir.write(host + "/file", host + pattern(200'000));
    servers.emplace_back(Command{"/usr/bin/python3", "-m", "pyftpdlib", "--interface", host, "--port", port, "--range",
                                 data_ports, "--nat-address", "127.0.0.1", "--directory", dir / host},
                         host + ":" + port);
  }
  const Example culvert("passive-ftp.yaml", {{"FTP_PORT", port}, {"FTP_DATA_PORTS", data_ports}});

  std::set<std::string> used;
  for (int client = 1; client <= 6; ++client) {
    const auto fetch = [&](const std::string& command) {
      return output_of({"curl", "-q", "-sS", "--noproxy", "*", "--interface", "127.0.1." + std::to_string(client),
                        command, "--no-ftp-skip-pasv-ip", "ftp://127.0.0.1:" + port + "/file"});
    };
    const std::string file = fetch("--epsv");
    EXPECT_TRUE(file.ends_with(pattern(200'000)) && fetch("--disable-epsv") == file) << client;
    used.insert(file.substr(0, 10));
  }
  EXPECT_EQ(used.size(), 2);
}

}  // namespace
}  // namespace culvert::test
