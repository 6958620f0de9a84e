#pragma once

#include "core/base/text.h"

namespace culvert::script {

// As printable(), for a script's own sentence. It stands in no quotes, so those inside it need no escape.
inline std::string printable_sentence(Bytes text) {
  std::string sentence;
  for (const char byte : printable(text)) {
    if (byte == '"') sentence.pop_back();
    sentence += byte;
  }
  return sentence;
}

}  // namespace culvert::script
