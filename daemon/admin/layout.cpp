#include "daemon/admin/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"

namespace culvert::admin {
namespace {

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

std::string scaled(double value, double step, const std::array<std::string_view, 6>& units) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= step;
  return fmt::format("{:.{}f}{}", value, unit > 0 && value < 99.95 ? 1 : 0, units[unit]);
}

}  // namespace

std::string joined(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) (text += line) += '\n';
  return text;
}

std::string brief_count(double count) { return scaled(count, 1000, {"", "k", "M", "G", "T", "P"}); }
std::string brief_size(double bytes) { return scaled(bytes, 1024, {" B", " KiB", " MiB", " GiB", " TiB", " PiB"}); }

std::string brief_duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (seconds < 1) return fmt::format("{:.0f}ms", seconds * 1000);
  if (seconds < 60) return fmt::format("{:.1f}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  if (seconds < 86400) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
}

std::string brief_latency(double seconds) {
  if (seconds >= 0.1) return brief_duration(seconds);
  return fmt::format("{:.{}f}ms", seconds * 1000, seconds < 0.001 ? 2 : 1);
}

std::string escape_controls(std::string_view text) {
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    const bool c1_control = previous == 0xc2 && byte < 0xa0;
    if (byte < 0x20 || byte == 0x7f || c1_control) return printable(text);
    previous = byte;
  }
  return std::string(text);
}

size_t width_of(std::string_view text) { return static_cast<size_t>(std::ranges::count_if(text, starts_character)); }

std::string_view clipped(std::string_view text, size_t width) {
  for (size_t end = 0; end < text.size(); ++end) {
    if (starts_character(text[end]) && width-- == 0) return text.substr(0, end);
  }
  return text;
}

Lines bar_graph(std::span<const double> values, size_t width, size_t height) {
  static constexpr std::array kEighths{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  values = values.last(std::min(values.size(), width));
  const double peak = values.empty() ? 0 : std::ranges::max(values);
  Lines rows(height, std::string(width - values.size(), ' '));
  for (const double value : values) {
    double eighths = value > 0 ? std::ceil(value / peak * 8 * static_cast<double>(height)) : 0;
    for (auto row = rows.rbegin(); row != rows.rend(); ++row, eighths -= 8) {
      *row += kEighths[static_cast<size_t>(std::clamp(eighths, 0.0, 8.0))];
    }
  }
  return rows;
}

Table::Table(const std::vector<std::string_view>& headings) : rows_(1) {
  for (const std::string_view heading : headings) {
    to_the_right_.push_back(heading.starts_with('>'));
    rows_.front().emplace_back(heading.substr(to_the_right_.back() ? 1 : 0));
  }
}

void Table::add(Lines cells) {
  for (std::string& cell : cells) cell = escape_controls(cell);
  rows_.push_back(std::move(cells));
}

Lines Table::lines(size_t most, size_t width) const {
  const std::span<const Lines> shown =
      std::span(rows_).first(size() <= most ? rows_.size() : std::max<size_t>(most, 1));
  std::vector<size_t> widths(to_the_right_.size());
  for (const Lines& row : shown) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  size_t columns = 0;
  for (size_t start = 0; columns < widths.size(); start += widths[columns++] + 2) {
    if (to_the_right_[columns] && start + widths[columns] > width) break;
  }
  Lines lines;
  for (const Lines& row : shown) {
    std::string& line = lines.emplace_back();
    for (size_t column = 0; column < std::min(row.size(), columns); ++column) {
      const size_t padding = widths[column] - width_of(row[column]);
      const size_t before = to_the_right_[column] ? padding : 0;
      line.append(before, ' ').append(row[column]).append(padding - before + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  if (shown.size() < rows_.size()) lines.push_back(fmt::format("and {} more", rows_.size() - shown.size()));
  return lines;
}

}  // namespace culvert::admin
