#include "daemon/handover/codec.h"

#include <fmt/core.h>

#include <boost/endian/arithmetic.hpp>
#include <cstring>

#include "core/base/text.h"
#include "daemon/handover/document.h"
#include "daemon/handover/version_1.h"

namespace culvert::handover {
namespace {

constexpr std::array<char, 4> kMagic = {'C', 'L', 'V', 'T'};
constexpr uint64_t kLargestAttachment = uint64_t{1} << 40;
constexpr int kDeepestDocument = 32;

struct Header {
  std::array<char, 4> magic;
  boost::endian::big_uint32_t version;
  boost::endian::big_uint32_t descriptors;
  boost::endian::big_uint32_t document;
  boost::endian::big_uint64_t attachment;
};
static_assert(sizeof(Header) == kHeaderSize);

Header read_header(Bytes frame) {
  Header header{};
  if (frame.size() >= kHeaderSize) std::memcpy(&header, frame.data(), kHeaderSize);
  if (header.magic != kMagic || header.attachment > kLargestAttachment) throw Error("not a hand-over record");
  if (header.version < 1 || header.version > kVersion) {
    throw Error(fmt::format("the hand-over record is of version {}, and culvert {} knows only 1 to {}",
                            header.version.value(), CULVERT_VERSION, kVersion));
  }
  return header;
}

// The CBOR parser recurses, and has no limit of its own.
class DepthCheck final : public nlohmann::json_sax<Json> {
 public:
  bool start_object(size_t /*size*/) override { return ++depth_ <= kDeepestDocument; }
  bool start_array(size_t /*size*/) override { return ++depth_ <= kDeepestDocument; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool key(string_t& /*name*/) override { return true; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& error) override { throw error; }

 private:
  int depth_ = 0;
};

Json parse_document(Bytes cbor, uint32_t version) try {
  DepthCheck depth;
  if (!Json::sax_parse(cbor, &depth, Json::input_format_t::cbor)) throw Error("bad hand-over record: too deep");
  Json document = Json::from_cbor(cbor);
  if (!document.is_object() || document.size() != 1) throw Error("bad hand-over record: not one message");
  if (version == 1) convert_version_1(document);
  return document;
} catch (const Json::exception& error) {
  throw Error("bad hand-over record: " + printable(error.what()));
}

// The new engine's answers have not changed since version 1, and say so, so that every old engine reads them.
uint32_t version_of(const Message& message) {
  using Answers = boost::mp11::mp_list<Loaded, Ready, Received, Done, Refusal>;
  return std::visit([]<class Body>(const Body&) { return boost::mp11::mp_contains<Answers, Body>() ? 1 : kVersion; },
                    message);
}

Message blank_message(const std::string& name) {
  std::optional<Message> message;
  boost::mp11::mp_for_each<Message>([&]<class Body>(Body body) {
    if (Body::kName == name) message.emplace(std::move(body));
  });
  if (!message) throw Error(fmt::format("bad hand-over record: unknown message `{}`", printable(name)));
  return std::move(*message);
}

}  // namespace

Frame encode(const Message& message, const RouteNumbering& number_of) {
  Writer writer(number_of);
  Json document;
  document[std::string(name_of(message))] = std::visit([&](const auto& body) { return writer.write(body); }, message);

  std::string bytes(kHeaderSize, '\0');
  Json::to_cbor(document, bytes);
  const Header header{kMagic, version_of(message), static_cast<uint32_t>(writer.descriptors.size()),
                      static_cast<uint32_t>(bytes.size() - kHeaderSize), writer.attachment.size()};
  std::memcpy(bytes.data(), &header, kHeaderSize);
  bytes += writer.attachment;
  return {std::move(bytes), std::move(writer.descriptors)};
}

Extent measure(Bytes header) {
  const Header fields = read_header(header);
  return {kHeaderSize + fields.document + fields.attachment, fields.descriptors};
}

Message decode(Bytes frame, std::vector<Descriptor> descriptors, std::span<const RouteRef> routes) {
  const Extent extent = measure(frame);
  if (extent.bytes != frame.size() || extent.descriptors != descriptors.size()) {
    throw Error("bad hand-over record: it is not as long as its header says");
  }
  const Header header = read_header(frame);
  const Json document = parse_document(frame.substr(kHeaderSize, header.document), header.version);

  Message message = blank_message(document.begin().key());
  Reader reader(frame.substr(kHeaderSize + header.document), std::move(descriptors), routes);
  std::visit([&](auto& body) { reader.read(document.front(), body); }, message);
  if (const auto* offer = std::get_if<Offer>(&message)) validate(offer->batch);
  if (auto* sent = std::get_if<Routes>(&message); sent != nullptr && header.version == 1) convert_version_1(*sent);
  return message;
}

}  // namespace culvert::handover
