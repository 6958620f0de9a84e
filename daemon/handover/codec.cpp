#include "daemon/handover/codec.h"

#include <fmt/core.h>

#include <boost/endian/arithmetic.hpp>
#include <cstring>

#include "core/base/text.h"
#include "daemon/handover/document.h"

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
  if (header.version != kVersion) {
    throw Error(fmt::format("the hand-over record is of version {}, and culvert {} knows only version {}",
                            header.version.value(), CULVERT_VERSION, kVersion));
  }
  return header;
}

// The CBOR parser recurses, and has no limit of its own.
class ShallowParser : public nlohmann::detail::json_sax_dom_parser<Json> {
 public:
  using json_sax_dom_parser::json_sax_dom_parser;

  bool start_object(size_t size) { return ++depth_ <= kDeepestDocument && json_sax_dom_parser::start_object(size); }
  bool start_array(size_t size) { return ++depth_ <= kDeepestDocument && json_sax_dom_parser::start_array(size); }
  bool end_object() { return --depth_ >= 0 && json_sax_dom_parser::end_object(); }
  bool end_array() { return --depth_ >= 0 && json_sax_dom_parser::end_array(); }

 private:
  int depth_ = 0;
};

Json parse_document(Bytes cbor) try {
  Json document;
  ShallowParser parser(document);
  if (!Json::sax_parse(cbor, &parser, Json::input_format_t::cbor)) throw Error("bad hand-over record: too deep");
  if (!document.is_object() || document.size() != 1) throw Error("bad hand-over record: not one message");
  return document;
} catch (const Json::exception& error) {
  throw Error("bad hand-over record: " + printable(error.what()));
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
  const Header header{kMagic, kVersion, static_cast<uint32_t>(writer.descriptors.size()),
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
  const size_t document_size = read_header(frame).document;
  const Json document = parse_document(frame.substr(kHeaderSize, document_size));

  Message message = blank_message(document.begin().key());
  Reader reader(frame.substr(kHeaderSize + document_size), std::move(descriptors), routes);
  std::visit([&](auto& body) { reader.read(document.front(), body); }, message);
  if (const auto* offer = std::get_if<Offer>(&message)) validate(offer->parcel);
  return message;
}

}  // namespace culvert::handover
