#pragma once

// All that a test of the real binary usually needs.
#include <gtest/gtest.h>

#include "tests/support/configs.h"
#include "tests/support/culvert.h"
#include "tests/support/data.h"
#include "tests/support/server.h"
