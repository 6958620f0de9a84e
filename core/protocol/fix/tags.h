#pragma once

#include <cstdint>

namespace culvert::fix {

using Tag = uint32_t;

inline constexpr Tag kBeginString = 8;
inline constexpr Tag kBodyLength = 9;
inline constexpr Tag kCheckSum = 10;
inline constexpr Tag kMsgType = 35;

// In the order of a message.
enum class Section : uint8_t { type, header, body, trailer };

Section section_of(Tag tag);

// A data field may hold any bytes, and comes right after a field that counts them. Returns that one's tag, or else 0.
Tag length_tag_of(Tag data);

bool is_length_of_data(Tag tag);

}  // namespace culvert::fix
