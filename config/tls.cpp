#include "config/tls.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include "config/addresses.h"
#include "config/context.h"
#include "config/section.h"
#include "core/base/text.h"
#include "core/protocol/starttls.h"

namespace culvert::config {
namespace {

constexpr size_t kLongestProtocolName = 255;

struct ServerTlsDraft : TlsServerSpec, KeyPair, TlsPolicy {};
struct ClientTlsDraft : TlsClientSpec, KeyPair, TlsPolicy {};

template <class Draft>
Key<Draft> cert_key(Need need = Need::optional) {
  return {"cert", &KeyPair::cert, file_path(), "A PEM file with the certificate, then its chain.", need};
}

template <class Draft>
Key<Draft> private_key(Need need = Need::optional) {
  return {"key", &KeyPair::key, file_path(), "A PEM file with the private key. It may be the same file as cert.", need};
}

template <class Draft>
Key<Draft> min_version_key() {
  const auto version = one_of<TlsProtocol>({{"1.2", TlsProtocol::v1_2}, {"1.3", TlsProtocol::v1_3}});
  // Without quotes, they are numbers to an editor.
  const Type<TlsProtocol> type{schema::any_of(version.schema, R"({"enum":[1.2,1.3]})"), version.read};
  return {"min_version", &TlsPolicy::min_version, type, "The oldest version of TLS that is allowed. Default: 1.2."};
}

template <class Draft>
Key<Draft> ciphers_key() {
  const auto joined = then(list_of(text()), [](const std::vector<std::string>& names, const Value&) {
    return fmt::format("{}", fmt::join(names, ":"));
  });
  return {"ciphers", &TlsPolicy::ciphers, joined, "An OpenSSL cipher list, which may also name suites of TLS 1.3."};
}

template <class Draft>
Key<Draft> crl_key() {
  return {"crl", &TlsPolicy::crl, file_path(), "A PEM file of revocation lists. It also stops resumption."};
}

void check_pair(Fields& fields) {
  if (fields.has("cert") && !fields.has("key"))
    fields.refuse("key", "\"key\" is missing; it may be the same file as cert");
  if (fields.has("key") && !fields.has("cert")) fields.refuse("cert", "\"cert\" is missing");
}

void warn_of_expiry(const TlsContext& context, const Value& value) {
  for (const CertificateInfo& certificate : context.certificates()) {
    if (certificate.expires > std::chrono::system_clock::now()) continue;
    value.warn(fmt::format("the certificate {} expired on {:%F}", printable(certificate.file.string()),
                           fmt::gmtime(std::chrono::system_clock::to_time_t(certificate.expires))));
  }
}

// An empty path stands for a file that is not given.
template <class Settings>
void load_once(const Value& value, const Settings& settings, const std::vector<std::filesystem::path>& files,
               std::map<Settings, std::shared_ptr<const TlsContext>>& contexts,
               std::shared_ptr<const TlsContext> (*load)(const Settings&)) {
  for (const std::filesystem::path& file : files) {
    if (!file.empty()) value.context().files.insert(file);
  }
  // The files of an excerpt may have gone since, and its open connections need none.
  const bool may_lack = value.context().origin == Origin::excerpt;
  const auto [place, fresh] = contexts.try_emplace(settings);
  std::shared_ptr<const TlsContext>& loaded = place->second;
  if (fresh) {
    try {
      loaded = load(settings);
      warn_of_expiry(*loaded, value);
      for (const std::string& warning : loaded->warnings()) value.warn(warning);
    } catch (const std::runtime_error& error) {
      if (!may_lack) value.fail(error.what());
    }
  }
  if (!loaded && !may_lack) throw Reported{};
}

TlsClientSpec load_client(const TlsClientSpec& spec, const Value& value) {
  const KeyPair identity = spec.identity.value_or(KeyPair{});
  load_once(value, spec, {spec.ca.value_or(""), identity.cert, identity.key, spec.policy.crl.value_or("")},
            value.context().tls.of_upstreams, TlsContext::for_client);
  return spec;
}

void finish_server_tls(ServerTlsDraft& tls, Fields& fields) {
  check_pair(fields);
  if (fields.has("cert")) tls.certificates.insert(tls.certificates.begin(), {tls.cert, tls.key});
  if (!fields.has("cert") && !fields.has("key") && !fields.has("certificates")) {
    fields.refuse("cert", "a listener needs \"cert\" and \"key\", or \"certificates\"");
  }
  if (fields.has("client_names") && !fields.has("client_ca")) {
    fields.refuse("client_names", "needs \"client_ca\", to verify the certificates that carry the names");
  }
  if (fields.has("crl") && !fields.has("client_ca")) {
    fields.refuse("crl", "needs \"client_ca\", or no client would be asked for a certificate");
  }
  tls.policy = static_cast<const TlsPolicy&>(tls);
}

void finish_client_tls(ClientTlsDraft& tls, Fields& fields) {
  check_pair(fields);
  if (fields.has("cert")) tls.identity = {tls.cert, tls.key};
  if (tls.crl && !tls.verify) fields.refuse("crl", "has no effect with verify: false");
  tls.policy = static_cast<const TlsPolicy&>(tls);
}

}  // namespace

Type<std::string> alpn_protocol() {
  return then(text(), [](std::string name, const Value& value) {
    if (name.size() > kLongestProtocolName) value.fail_expecting("a name of at most 255 bytes");
    return name;
  });
}

Type<std::string> starttls_protocol() {
  std::vector<std::string_view> words{"off"};
  for (const StartTls& protocol : starttls_protocols()) words.push_back(protocol.name);
  return {schema::or_variable(schema::words(words)), [words](const Value& value) {
            const size_t chosen = choose_word(value, words);
            return std::string(chosen == 0 ? "" : words[chosen]);
          }};
}

void load_listener_tls(TlsServerSpec& spec, std::string_view starttls, const Value& value) {
  if (const StartTls* protocol = find_starttls(starttls); protocol && spec.alpn.empty())
    spec.alpn.emplace_back(protocol->alpn);
  std::vector<std::filesystem::path> files{spec.client_ca.value_or(""), spec.policy.crl.value_or("")};
  for (const KeyPair& pair : spec.certificates) files.insert(files.end(), {pair.cert, pair.key});
  load_once(value, spec, files, value.context().tls.of_listeners, TlsContext::for_server);
}

Type<std::optional<TlsServerSpec>> listener_tls() {
  using Draft = ServerTlsDraft;
  const auto pair = section<KeyPair>({cert_key<KeyPair>(Need::required), private_key<KeyPair>(Need::required)});
  const auto settings = section<Draft>(
      {
          cert_key<Draft>(),
          private_key<Draft>(),
          {"certificates", &Draft::certificates, list_of(pair), "Chosen by SNI. The first is the default."},
          {"client_ca", &Draft::client_ca, file_path(), "Clients must show a certificate that this CA signed."},
          {"client_names", &Draft::client_names, list_of(text()),
           "A client's certificate must have one of these names."},
          {"alpn", &Draft::alpn, list_of(alpn_protocol()), "The protocols to accept, best first."},
          min_version_key<Draft>(),
          ciphers_key<Draft>(),
          crl_key<Draft>(),
      },
      finish_server_tls);
  return switchable(then(settings, [](const TlsServerSpec& spec, const Value&) { return spec; }));
}

Type<std::optional<TlsClientSpec>> upstream_tls() {
  using Draft = ClientTlsDraft;
  const auto settings = section<Draft>(
      {
          {"ca", &Draft::ca, file_path(), "A PEM file of the roots to trust. Default: the system's."},
          {"server_name", &Draft::server_name, text(), "The name to send and verify. Default: the server's host."},
          cert_key<Draft>(),
          private_key<Draft>(),
          {"alpn", &Draft::alpn, list_of(alpn_protocol()), "The protocols to offer."},
          {"verify", &Draft::verify, boolean(), "false accepts any certificate. Default: true."},
          {"starttls", &Draft::starttls, starttls_protocol(),
           "Asks the server for TLS in this protocol first. Default: off."},
          min_version_key<Draft>(),
          ciphers_key<Draft>(),
          crl_key<Draft>(),
      },
      finish_client_tls);
  return switchable(then(settings, load_client));
}

}  // namespace culvert::config
