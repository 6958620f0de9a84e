#include "core/protocol/json/index.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>
#include <utility>

#include "core/framing/search.h"
#include "core/protocol/json/text.h"

// simdjson's first stage finds the tokens, with the processor's best instructions, and the grammar is checked here. Its
// own second stages do not fit: DOM forgets where values were and refuses long numbers, and On Demand does not check
// what it skips.
namespace culvert {
namespace {

// Room for more than this is given back after so many messages in a row that had little use for it.
constexpr size_t kJsonRoomKept = 64 * kKiB;
constexpr size_t kJsonRoomPatience = 256;
// Those messages may come while a large one takes its break, which must not undo its progress.
constexpr Duration kJsonReservation = 2s;

// In valid JSON, no two tokens in a row are values.
size_t most_json_tokens(Bytes message) {
  size_t marks = sizeof(ByteVector);  // for the last bytes, unseen
  for (size_t at = 0; at + sizeof(ByteVector) <= message.size(); at += sizeof(ByteVector)) {
    const ByteVector bytes = load_vector(message.data() + at);
    const ByteVector curled = bytes | 0x20;  // makes [ and ] into { and }
    marks += std::popcount(bits_of((bytes == ',') | (bytes == ':') | (curled == '{') | (curled == '}')));
  }
  return std::min(2 * marks, message.size());
}

// Makes the kernel supply the pages of an array, from `done` up to `count`. False if the slice is over before that.
template <class Element>
bool touch_pages(Element* array, size_t& done, size_t count, const Stopwatch& used) {
  while (done < count) {
    const size_t end = std::min(count, done + kMiB / sizeof(Element));
    for (; done < end; done += 4 * kKiB / sizeof(Element)) array[done] = {};
    if (used.is_slice_over()) return false;
  }
  return true;
}

class JsonIndexer {
 public:
  const JsonIndex* index(Bytes message) {
    if (!has_seen(message)) is_valid_ = parse(message);
    index_.message = message;
    return is_valid_ ? &index_ : nullptr;
  }

  bool reserve(Bytes message, const Stopwatch& used) {
    if (has_seen(message)) return true;
    make_room(message.size());
    reserved_until_ = Clock::now() + kJsonReservation;
    size_ = 0;
    is_valid_ = false;
    const size_t tokens = most_json_tokens(message);
    return touch_pages(copy_.get(), touched_.copy, message.size(), used) &&
           touch_pages(tokens_->structural_indexes.get(), touched_.starts, tokens, used) &&
           touch_pages(after_.get(), touched_.after, tokens, used);
  }

 private:
  // The bytes are compared, since one address holds many messages in turn.
  bool has_seen(Bytes message) const { return message == Bytes(copy_.get(), size_); }

  bool parse(Bytes message) {
    make_room(message.size());
    size_ = message.copy(copy_.get(), message.size());
    copy_[size_] = '\0';  // simdjson ends the tokens with one that starts here
    index_.message = {copy_.get(), size_};
    index_.has_escapes = message.find('\\') != Bytes::npos;
    if (index_.has_escapes && !json_escapes_are_valid(message)) return false;
    const simdjson::error_code error = find_tokens();
    if (error == simdjson::UTF8_ERROR) return parse_other_encoding(message);
    return error == simdjson::SUCCESS && follows_grammar();
  }

  // A stray byte of Latin-1 in a log's text should not cost the event its route. A name is another matter: a parser
  // that drops such bytes would take it for a different one.
  bool parse_other_encoding(Bytes message) {
    std::replace_if(
        copy_.get(), copy_.get() + size_, [](char byte) { return (byte & 0x80) != 0; }, '?');
    const bool is_valid = find_tokens() == simdjson::SUCCESS && follows_grammar();
    message.copy(copy_.get(), size_);
    if (!is_valid) return false;
    for (uint32_t token = 1; token < tokens_->n_structural_indexes; ++token) {
      if (index_.first_byte(token) != ':') continue;
      const Bytes name = index_.inside_quotes(token - 1);
      if (!simdjson::validate_utf8(name.data(), name.size())) return false;
    }
    return true;
  }

  simdjson::error_code find_tokens() {
    return tokens_->stage1(reinterpret_cast<const uint8_t*>(copy_.get()), size_, simdjson::stage1_mode::regular);
  }

  // Fills after_. Until a bracket closes, its entry names the bracket around it, which saves a stack.
  bool follows_grammar() {
    const JsonIndex index = index_;
    const auto byte_of = [&](uint32_t token) { return index.message.data()[index.starts[token]]; };
    uint32_t* const after = after_.get();
    uint32_t token = 0;
    uint32_t open = 0;
    size_t depth = 0;
    char closer = 0;
    if ((byte_of(0) | 0x20) != '{') return false;
    while (true) {
      if (closer == '}') {
        if (byte_of(token) != '"' || byte_of(token + 1) != ':') return false;
        token += 2;
        // The commonest member goes straight on to the next.
        if (byte_of(token) == '"' && byte_of(token + 1) == ',') {
          after[token] = token + 1;
          token += 2;
          continue;
        }
      }
      const char first = byte_of(token);
      if ((first | 0x20) == '{') {
        if (++depth > kDeepestJson) return false;
        after[token] = open;
        open = token++;
        closer = closer_of(first);
        if (byte_of(token) != closer) continue;
      } else {
        if (first != '"' && (first <= ' ' || !is_atom(index.between(token, token + 1)))) return false;
        after[token] = token + 1;
        ++token;
      }
      while (byte_of(token) != ',') {
        if (byte_of(token) != closer) return false;
        open = std::exchange(after[open], ++token);
        if (--depth == 0) return token == tokens_->n_structural_indexes;
        closer = closer_of(byte_of(open));
      }
      ++token;
    }
  }

  static char closer_of(char opener) { return static_cast<char>(opener + 2); }

  static bool is_atom(Bytes text) {
    return text[0] <= '9' ? is_json_number(text) : text == "true" || text == "false" || text == "null";
  }

  void make_room(size_t size) {
    spare_for_ = room_ > kJsonRoomKept && size < room_ / 8 ? spare_for_ + 1 : 0;
    if (spare_for_ == kJsonRoomPatience && Clock::now() < reserved_until_) spare_for_ = 0;
    if (size < room_ && spare_for_ < kJsonRoomPatience) return;
    *this = {};
    const size_t room = std::bit_ceil(std::max(size + 1, 4 * kKiB));
    if (simdjson::get_active_implementation()->create_dom_parser_implementation(room, 1, tokens_)) {
      throw std::bad_alloc();
    }
    // Not cleared, so that only the pages in use take memory.
    copy_.reset(new char[room + simdjson::SIMDJSON_PADDING]);
    after_.reset(new uint32_t[room]);
    room_ = room;
    index_.starts = tokens_->structural_indexes.get();
    index_.after = after_.get();
  }

  std::unique_ptr<simdjson::internal::dom_parser_implementation> tokens_;
  std::unique_ptr<char[]> copy_;  // of the last message, with the padding that simdjson may read
  std::unique_ptr<uint32_t[]> after_;
  size_t size_ = 0;
  size_t room_ = 0;
  size_t spare_for_ = 0;
  struct {
    size_t copy = 0;
    size_t starts = 0;
    size_t after = 0;
  } touched_;  // how many elements of each array are known to have their pages
  TimePoint reserved_until_;
  bool is_valid_ = false;
  JsonIndex index_;
};

JsonIndexer& own_json_indexer() {
  thread_local JsonIndexer indexer;
  return indexer;
}

}  // namespace

const JsonIndex* index_json(Bytes message) { return own_json_indexer().index(message); }

bool reserve_json_index(Bytes message, const Stopwatch& used) { return own_json_indexer().reserve(message, used); }

}  // namespace culvert
