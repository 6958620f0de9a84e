#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Text for people at a terminal.
namespace culvert::admin {

using Lines = std::vector<std::string>;

std::string joined(const Lines& lines);  // each with its line end

std::string brief_count(double count);       // 950, 12.3k, 4.5M
std::string brief_size(double bytes);        // 950 B, 12.3 KiB
std::string brief_duration(double seconds);  // 12ms, 3.4s, 5m06s, 7h08m, 9d10h
std::string brief_latency(double seconds);   // 0.05ms, 5.1ms, 120ms, 3.4s

// Escapes a text that holds control characters, and leaves any other as it is.
std::string escape_controls(std::string_view text);
size_t width_of(std::string_view text);  // in characters of UTF-8
std::string_view clipped(std::string_view text, size_t width);

// A bar for each of the latest `width` values, the newest on the right and the largest at full height.
Lines bar_graph(std::span<const double> values, size_t width, size_t height);

class Table {
 public:
  // A heading that starts with '>' aligns its column to the right.
  explicit Table(const std::vector<std::string_view>& headings);

  void add(Lines cells);
  size_t size() const { return rows_.size() - 1; }
  // The headings, then the rows. If they are more than `most`, the last line says how many are left out. A number that
  // was cut would read as another, so the columns end before one that is aligned to the right and passes `width`.
  Lines lines(size_t most = SIZE_MAX, size_t width = SIZE_MAX) const;

 private:
  std::vector<bool> to_the_right_;
  std::vector<Lines> rows_;
};

}  // namespace culvert::admin
