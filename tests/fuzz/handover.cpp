#include <sys/eventfd.h>

#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "core/connection/route.h"
#include "daemon/handover/codec.h"
#include "tests/fuzz/target.h"

// The input is one frame. Whatever opens must be written, and open again, unchanged.
namespace culvert::fuzz {
namespace {

handover::Message open_frame(Bytes frame) {
  constexpr size_t kMostDescriptors = 16;
  static const std::array kRoutes{std::make_shared<const Route>(Route{.pipelines = {Pipeline({}), Pipeline({})}})};
  std::vector<Descriptor> descriptors(std::min(handover::measure(frame).descriptors, kMostDescriptors));
  std::ranges::generate(descriptors, [] { return Descriptor(eventfd(0, EFD_CLOEXEC)); });
  return handover::decode(frame, std::move(descriptors), kRoutes);
}

std::string frame_of(const handover::Message& message) {
  return handover::encode(message, [](const handover::RouteRef&) { return 0; }).bytes;
}

// Few mutations that change a document's size would also correct its header.
std::string with_document_size_corrected(Bytes input) {
  constexpr size_t kDocumentSizeAt = 12;
  constexpr size_t kAttachmentSizeAt = 16;
  std::string frame(input);
  if (frame.size() < handover::kHeaderSize) return frame;
  auto* const header = reinterpret_cast<uint8_t*>(frame.data());
  const uint64_t attachment = boost::endian::load_big_u64(header + kAttachmentSizeAt);
  boost::endian::store_big_u32(header + kDocumentSizeAt, frame.size() - handover::kHeaderSize - attachment);
  return frame;
}

}  // namespace

void test_one(Bytes input) {
  handover::Message message;
  try {
    message = open_frame(with_document_size_corrected(input));
  } catch (const handover::Error&) {
    return;
  }
  const std::string frame = frame_of(message);
  assert(frame_of(open_frame(frame)) == frame);
}

}  // namespace culvert::fuzz
