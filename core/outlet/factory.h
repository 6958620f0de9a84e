#pragma once

#include "core/outlet/outlet.h"

// The only code that looks at an outlet's mode.
namespace culvert {

OutletTraits traits_of(const OutletSpec& spec);

// The pipeline that cuts the replies of one of its servers, unless the client's own flow reads them.
// `is_only_source`: nothing else in the route answers the client.
std::optional<Pipeline> make_reply_cutter(const OutletSpec& spec, const RouteSpec& route, bool is_only_source);

// For an outlet whose replies are in a framing of its own.
std::optional<Pipeline> make_reply_translator(const OutletSpec& spec, const RouteSpec& route);

std::unique_ptr<Outlet> make_outlet(OutletClient& client, const OutletConfig& config);

}  // namespace culvert
