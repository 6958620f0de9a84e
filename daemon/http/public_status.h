#pragma once

#include "daemon/admin/documents.h"

namespace culvert::admin {

// What of a status_document() may be shown with no login: no client's address, no payload, and no error's text, which
// may quote one. Only members that are listed pass, so one that is added to the document stays private until it is.
Json public_status(Json status);

}  // namespace culvert::admin
