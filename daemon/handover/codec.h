#pragma once

#include <functional>
#include <span>

#include "daemon/handover/messages.h"

// Messages to frames and back, with no I/O. All of these throw handover::Error.
namespace culvert::handover {

inline constexpr size_t kHeaderSize = 24;

using RouteRef = std::shared_ptr<const Route>;
using RouteNumbering = std::function<size_t(const RouteRef&)>;

struct Frame {
  std::string bytes{};
  std::vector<int> descriptors{};  // borrowed from the message
};

struct Extent {
  size_t bytes = 0;  // with the header
  size_t descriptors = 0;
};

Frame encode(const Message& message, const RouteNumbering& number_of = {});
Extent measure(Bytes header);
Message decode(Bytes frame, std::vector<Descriptor> descriptors, std::span<const RouteRef> routes = {});

// That the parts of a batch agree with each other. decode() calls it.
void validate(const MigrationBatch& batch);

}  // namespace culvert::handover
