#include "config/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "config/config.h"
#include "core/base/text.h"

namespace culvert::config {
namespace {

constexpr size_t kMostFaults = 1000;
constexpr size_t kMostCostlyHints = 100;
constexpr size_t kLongestQuote = 80;

// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> older(to.size() + 1);
  std::vector<size_t> last(to.size() + 1);
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    older.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

uint32_t Faults::add_file(std::string file) {
  files_.push_back(std::move(file));
  return files_.size() - 1;
}

void Faults::add(Position at, std::string cause) {
  ++count_;
  first_.emplace(at, std::move(cause));
  if (first_.size() <= kMostFaults) return;
  first_.erase(std::prev(first_.end()));
  more_ = true;
}

void Faults::fail(Position at, std::string cause) {
  add(at, std::move(cause));
  throw Reported{};
}

bool Faults::plenty() const { return count_ > kMostCostlyHints; }

void Faults::raise(std::vector<std::filesystem::path> files, std::vector<FolderListing> listings) const {
  std::string lines;
  for (const auto& [at, cause] : first_) lines += (lines.empty() ? "" : "\n") + describe(at, cause);
  if (more_) lines += "\n" + describe({}, fmt::format("there are more errors than these {}", kMostFaults));
  throw Error(lines, std::move(files), std::move(listings));
}

std::vector<std::string> Faults::warnings() const {
  std::vector<std::string> lines;
  for (const auto& [at, cause] : warnings_) lines.push_back(describe(at, cause));
  return lines;
}

std::string Faults::describe(Position at, std::string_view cause) const {
  if (at.line == 0) return fmt::format("{}: {}", printable(files_[at.file]), cause);
  return fmt::format("{}:{}:{}: {}", printable(files_[at.file]), at.line, at.column, cause);
}

std::string Faults::place(Position at, Position from) const {
  if (at.file == from.file) return fmt::format("on line {}", at.line);
  return fmt::format("at {}:{}:{}", printable(files_[at.file]), at.line, at.column);
}

std::string quote(std::string_view text) {
  return fmt::format("\"{}{}\"", printable(text.substr(0, kLongestQuote)), text.size() > kLongestQuote ? "..." : "");
}

std::string alternatives(std::span<const std::string_view> words) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i > 0) text += i + 1 == words.size() ? " or " : ", ";
    text += words[i];
  }
  return text;
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> known) {
  if (word.size() > kLongestQuote) return {};
  const std::string wanted = lower(word);
  std::string_view best;
  size_t too_far = std::max<size_t>(word.size() / 3, 1) + 1;
  for (const std::string_view candidate : known) {
    if (candidate.size() >= word.size() + too_far) continue;
    if (const size_t distance = edit_distance(wanted, lower(candidate)); distance < too_far) {
      too_far = distance;
      best = candidate;
    }
  }
  return best;
}

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return result;
}

}  // namespace culvert::config
