#pragma once

#include <functional>

#include "core/upstream/upstream.h"

namespace culvert {

// UpstreamView::pick() for an upstream with `slow_start`. A server that has just returned gets a part of its share that
// grows with time, and more only when no other can take it.
size_t pick_with_slow_start(const UpstreamView& view, TimePoint now, RotationCursor& cursor, uint64_t key,
                            const std::function<bool(size_t)>& accepts, const std::function<size_t(size_t)>& load);

}  // namespace culvert
