#pragma once

#include "core/protocol/field.h"

// The fields that stages give a message, which are no part of its bytes. They are all in one string, so that setting
// them allocates nothing and a message can take them along. That string is a part of the hand-over format.
namespace culvert {

FieldValue get_variable(Bytes variables, Bytes name);
// A missing value removes it. The value must not lie in `variables`.
void set_variable(std::string& variables, Bytes name, FieldValue value);

}  // namespace culvert
