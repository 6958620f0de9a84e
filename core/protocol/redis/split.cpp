#include "core/protocol/redis/split.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/protocol/redis/resp.h"

namespace culvert::redis {
namespace {

constexpr Bytes kOddReply = "-ERR a shard's reply does not fit its command\r\n";

}  // namespace

Split::Split(const Command& command, std::span<const Argument> keys, std::span<const Shards::Id> shards,
             std::vector<Dispatch::Part>& parts) {
  parts.clear();
  std::vector<size_t> counts;
  std::string scratch;
  for (size_t key = 0; key < keys.size(); ++key) {
    const size_t part = std::ranges::find(parts, shards[key], &Dispatch::Part::shard) - parts.begin();
    if (part == parts.size()) {
      append_bulk(command.name, parts.emplace_back(Dispatch::Part{shards[key]}).bytes);
      counts.push_back(1);
    }
    if (keys[key].form == Argument::Form::bulk) {
      parts[part].bytes += keys[key].wire;
    } else {
      append_bulk(keys[key].value(scratch), parts[part].bytes);
    }
    ++counts[part];
    if (command.role == Role::gather) part_of_key_.push_back(part);
  }
  for (size_t part = 0; part < parts.size(); ++part)
    parts[part].bytes = fmt::format("*{}\r\n{}", counts[part], parts[part].bytes);
}

void Split::join(std::span<const std::string> replies, std::string& out) const {
  const auto is_unfit = [this](Bytes reply) { return !reply.starts_with(part_of_key_.empty() ? ':' : '*'); };
  if (const auto unfit = std::ranges::find_if(replies, is_unfit); unfit != replies.end()) {
    out += is_error(*unfit) ? Bytes(*unfit) : kOddReply;
    return;
  }
  if (part_of_key_.empty()) {
    uint64_t sum = 0;
    for (const Bytes reply : replies) {
      uint64_t count = 0;
      std::from_chars(reply.begin() + 1, reply.end(), count);
      sum += count;
    }
    fmt::format_to(std::back_inserter(out), ":{}\r\n", sum);
    return;
  }

  std::vector<Bytes> rests;
  rests.reserve(replies.size());
  for (const Bytes reply : replies) rests.push_back(reply.substr(reply.find('\n') + 1));
  const size_t start = out.size();
  fmt::format_to(std::back_inserter(out), "*{}\r\n", part_of_key_.size());
  for (const uint32_t part : part_of_key_) {
    Bytes& rest = rests[part];
    const Header header = read_reply_header(rest);
    if (header.found != Found::frame || header.elements > 0 || header.opens_line ||
        header.size + header.bytes > rest.size()) {
      out.resize(start);
      out += kOddReply;
      return;
    }
    out += rest.substr(0, header.size + header.bytes);
    rest.remove_prefix(header.size + header.bytes);
  }
}

}  // namespace culvert::redis
