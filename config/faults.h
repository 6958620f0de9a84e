#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/base/folder_listing.h"

namespace culvert::config {

// Counted from 1. The default is for what came from no file.
struct Position {
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t file = 0;  // the main one, or what Faults::add_file() returned

  auto operator<=>(const Position& other) const {
    return std::tie(file, line, column) <=> std::tie(other.file, other.line, other.column);
  }
};

// Thrown past whatever depends on a fault that is already recorded, so that one mistake gives one message.
struct Reported {};

// All that is wrong with a file and those that it includes.
class Faults {
 public:
  explicit Faults(std::string file) : files_{std::move(file)} {}

  uint32_t add_file(std::string file);

  void add(Position at, std::string cause);
  [[noreturn]] void fail(Position at, std::string cause);  // throws Reported
  void warn(Position at, std::string cause) { warnings_.emplace(at, std::move(cause)); }

  bool empty() const { return first_.empty(); }
  bool plenty() const;  // so many that a costly hint is not worth finding
  [[noreturn]] void raise(std::vector<std::filesystem::path> files = {},
                          std::vector<FolderListing> listings = {}) const;  // throws Error
  std::vector<std::string> warnings() const;
  std::string describe(Position at, std::string_view cause) const;
  // "on line 3", with the file if it is not that of `from`.
  std::string place(Position at, Position from) const;

 private:
  using Notes = std::set<std::pair<Position, std::string>>;  // a set, since each alias of a value finds its fault again

  std::vector<std::string> files_;
  Notes first_;
  Notes warnings_;
  size_t count_ = 0;
  bool more_ = false;
};

// The user's text in quotes, safe to print and cut short.
std::string quote(std::string_view text);

// "a, b or c"
std::string alternatives(std::span<const std::string_view> words);

// The one of `known` that `word` is probably a misspelling of, or nothing.
std::string_view nearest(std::string_view word, std::span<const std::string_view> known);

std::string lower(std::string_view text);

}  // namespace culvert::config
