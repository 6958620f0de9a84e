#include "daemon/admin/dashboard.h"

#include <fmt/core.h>

#include <algorithm>

namespace culvert::admin {
namespace {

constexpr size_t kLongestGraph = 300;
constexpr size_t kSparkline = 16;
constexpr size_t kColumnsForAddresses = 120;
constexpr size_t kColumnsForTotals = 140;

struct GraphKind {
  std::string_view title;
  double (*measure)(const Activity&);
  std::string (*format)(double);
};

constexpr auto kGraphs = std::to_array<GraphKind>({
    {"bytes/s", [](const Activity& activity) { return activity.bytes(); }, brief_size},
    {"messages/s", [](const Activity& activity) { return activity.messages; }, brief_count},
    {"open connections", [](const Activity& activity) { return activity.open; }, brief_count},
    {"new connections/s", [](const Activity& activity) { return activity.accepts; }, brief_count},
});

ServerDetail server_detail_for(size_t columns) {
  if (columns >= kColumnsForTotals) return ServerDetail::totals;
  return columns >= kColumnsForAddresses ? ServerDetail::addresses : ServerDetail::names;
}

void remember(std::vector<double>& history, double value, size_t most) {
  if (history.size() == most) history.erase(history.begin());
  history.push_back(value);
}

void append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

std::string highlighted(const std::string& line, size_t width, std::string_view style) {
  return fmt::format("\x1b[{}m{}\x1b[0m", style, clipped(line, width));
}

Lines graph_panel(const GraphKind& kind, std::span<const double> history, size_t width, size_t height) {
  history = history.last(std::min(history.size(), width));
  const std::string title = history.empty() ? std::string(kind.title)
                                            : fmt::format("{} {}  peak {}", kind.title, kind.format(history.back()),
                                                          kind.format(std::ranges::max(history)));
  Lines panel{highlighted(fmt::format("{:{}}", title, width), width, "1")};
  for (const std::string& row : bar_graph(history, width, height)) panel.push_back(highlighted(row, width, "36"));
  return panel;
}

}  // namespace

void Dashboard::add(Overview overview) {
  latest_ = std::move(overview);
  problem_.clear();
  for (size_t graph = 0; graph < kGraphs.size(); ++graph) {
    remember(totals_[graph], kGraphs[graph].measure(latest_.total), kLongestGraph);
  }
  std::map<std::string, History> histories;
  for (const ListenerView& listener : latest_.listeners) {
    History& history = histories[listener.name] = std::move(listener_bytes_[listener.name]);
    remember(history, listener.activity.bytes(), kSparkline);
  }
  listener_bytes_ = std::move(histories);
  std::ranges::stable_sort(latest_.listeners, std::greater(), [](const ListenerView& listener) {
    return std::pair(listener.activity.bytes(), listener.activity.open);
  });
  std::ranges::stable_sort(latest_.servers, {},
                           [](const ServerView& server) { return std::pair(server.up, -server.bytes); });
}

void Dashboard::set_problem(const std::string& problem) { problem_ = escape_controls(problem); }

Lines Dashboard::graphs(ScreenSize size) const {
  if (size.rows < 20 || size.columns < 40) return {};
  const size_t width = (size.columns - 3) / 2;
  const size_t height = std::min<size_t>(size.rows / 9, 8);
  Lines lines{""};
  for (size_t graph = 0; graph < kGraphs.size(); graph += 2) {
    const Lines left = graph_panel(kGraphs[graph], totals_[graph], width, height);
    const Lines right = graph_panel(kGraphs[graph + 1], totals_[graph + 1], width, height);
    for (size_t row = 0; row < left.size(); ++row) lines.push_back(left[row] + " │ " + right[row]);
  }
  return lines;
}

Table Dashboard::listeners() const {
  Table table({"LISTENER", ">OPEN", ">FAULTS", ">CONN/S", ">MSG/S", ">IN/S", ">OUT/S", "BYTES/S"});
  for (const ListenerView& listener : latest_.listeners) {
    const Activity& activity = listener.activity;
    table.add({listener.name, fmt::format("{}", activity.open), brief_count(listener.faults),
               brief_count(activity.accepts), brief_count(activity.messages), brief_size(activity.request_bytes),
               brief_size(activity.reply_bytes), bar_graph(listener_bytes_.at(listener.name), kSparkline, 1).front()});
  }
  return table;
}

Lines Dashboard::draw(ScreenSize size) const {
  Lines screen;
  const auto add_plain = [&](const std::string& line) { screen.emplace_back(clipped(line, size.columns)); };
  const auto add_table = [&](const Table& whole, size_t most) {
    const Lines table = whole.lines(most, size.columns);
    screen.emplace_back();
    screen.push_back(highlighted(fmt::format("{:{}}", table.front(), size.columns), size.columns, "7"));
    std::for_each(table.begin() + 1, table.end(), add_plain);
  };

  if (!problem_.empty()) screen.push_back(highlighted(problem_, size.columns, "1;31"));
  std::ranges::for_each(latest_.summary, add_plain);
  for (const std::string& alarm : latest_.alarms) screen.push_back(highlighted(alarm, size.columns, "1;31"));
  std::string loads = "worker load";
  for (const double load : latest_.loads) loads += fmt::format(" {:3.0f}%", 100 * load);
  add_plain(loads + "   (q quits)");
  append(screen, graphs(size));

  // Each table takes two rows more than it has items.
  const auto room_for = [&](size_t tables) { return size.rows - std::min(size.rows, screen.size() + 2 * tables); };
  if (clients_) {
    add_table(*clients_, room_for(1));
  } else {
    // Listeners and servers may each use what the other does not need of its half, and steps get the rest.
    const size_t room = room_for(latest_.servers.empty() ? 1 : 2);
    const size_t for_servers =
        std::min(latest_.servers.size(), room - std::min(latest_.listeners.size(), (room + 1) / 2));
    add_table(listeners(), room - for_servers);
    if (!latest_.servers.empty())
      add_table(server_table(latest_.servers, server_detail_for(size.columns)), for_servers);
    if (latest_.steps.size() > 0 && room_for(1) > 1) add_table(latest_.steps, room_for(1));
  }
  screen.resize(std::min(screen.size(), size.rows));
  return screen;
}

}  // namespace culvert::admin
