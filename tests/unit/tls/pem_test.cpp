#include <sys/stat.h>

#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

class PemTest : public TlsTest {
 protected:
  static std::string refusal_of(const Certificate& files) {
    try {
      serving(files);
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "";
  }

  std::string refusal_of_cert(const std::string& text) { return refusal_of({folder.write("c", text), site.key}); }

  static std::string as_from_windows(const std::string& path) {
    std::string text = "\xef\xbb\xbf";
    for (const char byte : read_file(path)) text += byte == '\n' ? "\r\n" : std::string(1, byte);
    return text;
  }

  TempDir folder;
};

TEST_F(PemTest, ReadsFilesWithABomAndCrlfEvenWhenJoined) {
  const Authority other("Other CA");
  const std::string both = folder.write("both", as_from_windows(site.key) + as_from_windows(site.cert));
  const std::string roots = folder.write("roots", as_from_windows(other.ca()) + as_from_windows(ca.ca()));
  EXPECT_TRUE(Pair(TlsContext::for_client({.ca = roots}), serving({both, both})).is_open());
}

TEST_F(PemTest, ReadsAChainInAnyOrderWithNoFinalLineEnd) {
  Authority intermediate("Intermediate", &ca);
  const Certificate leaf = intermediate.server();
  std::string text = "A comment\n\n" + read_file(intermediate.ca());
  text.pop_back();
  text += read_file(leaf.cert).substr(0, read_file(leaf.cert).find("\n-----BEGIN"));
  EXPECT_TRUE(Pair(client, serving({folder.write("chain", text), leaf.key})).is_open());
}

TEST_F(PemTest, NamesTheKeyAndWhatIsWrongWithIt) {
  const Certificate other = ca.server();
  EXPECT_EQ(refusal_of({site.cert, other.key}),
            other.key + ": the private key does not match the certificate " + site.cert);
  const Certificate locked = ca.issue({.names = {"a.test"}, .passphrase = "secret"});
  EXPECT_THAT(refusal_of(locked), HasSubstr(locked.key + ": the private key is encrypted"));
  EXPECT_EQ(refusal_of({site.cert, site.cert}), site.cert + ": it holds no private key");
  EXPECT_THAT(refusal_of({site.cert, folder.write("k", read_file(site.key).erase(40, 20))}), HasSubstr("damaged"));
  EXPECT_THAT(refusal_of(ca.issue({.names = {"a.test"}, .rsa_bits = 512})), HasSubstr("key too small"));
}

TEST_F(PemTest, NamesTheCertificateAndWhatIsWrongWithIt) {
  EXPECT_EQ(refusal_of({folder / "none", site.key}), folder / "none: cannot read it: No such file or directory");
  EXPECT_THAT(refusal_of({folder.path(), site.key}), HasSubstr("Is a directory"));
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(refusal_of({folder / "pipe", site.key}), HasSubstr("not a regular file"));
  EXPECT_EQ(refusal_of({site.key, site.cert}), site.key + ": it holds a private key but no certificate");
  EXPECT_THAT(refusal_of_cert(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of_cert("hello"), HasSubstr("not a PEM file"));
  EXPECT_THAT(refusal_of_cert("\x30\x82\x01"), HasSubstr("DER"));
  EXPECT_THAT(refusal_of_cert("\xff\xfe-"), HasSubstr("UTF-16"));
  EXPECT_THAT(refusal_of_cert(std::string(16 * kMiB + 1, ' ')), HasSubstr("at most 16 MiB"));
  EXPECT_THAT(refusal_of_cert(read_file(site.cert) + read_file(ca.ca()).substr(0, 200)),
              HasSubstr("certificate 2 in it is damaged"));
}

TEST_F(PemTest, RereadsACaFileThatHasChanged) {
  const std::string roots = folder.write("roots", read_file(ca.ca()));
  const Context before = TlsContext::for_client({.ca = roots});
  write_file(roots, read_file(Authority("Other CA").ca()));
  EXPECT_FALSE(Pair(TlsContext::for_client({.ca = roots}), server).is_open());
  EXPECT_TRUE(Pair(before, server).is_open());
}

TEST_F(PemTest, ReportsWhenEachCertificateExpires) {
  const Context context = TlsContext::for_server(
      {.certificates = {pair_of(ca.expired()), pair_of(ca.issue({.names = {"a.test"}, .last_day = 2'000'000}))}});
  const auto now = std::chrono::system_clock::now();
  EXPECT_EQ(std::chrono::round<std::chrono::hours>(now - context->certificates().at(0).expires).count(), 48);
  EXPECT_GT(context->certificates().at(1).expires, now + std::chrono::years(100));
  EXPECT_EQ(server->certificates().at(0).file, site.cert);
}

}  // namespace
}  // namespace culvert::test
