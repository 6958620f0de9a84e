#include "daemon/admin/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <cstdio>
#include <stdexcept>

namespace culvert::admin {
namespace {

// The alternate screen, with no cursor and no wrapping; and back.
constexpr const char* kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr const char* kLeaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l";

void write_and_flush(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

Terminal::Terminal() {
  if (isatty(STDOUT_FILENO) == 0 || tcgetattr(STDIN_FILENO, &saved_mode_) != 0) {
    throw std::runtime_error("top needs a terminal; `culvert status` prints the same once");
  }
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGWINCH}) sigaddset(&wanted, number);
  sigprocmask(SIG_BLOCK, &wanted, &saved_signals_);
  signals_ = Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC));

  termios mode = saved_mode_;
  mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  mode.c_cc[VSUSP] = _POSIX_VDISABLE;  // suspending would leave the shell on our screen
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  write_and_flush(kEnterScreen);
}

Terminal::~Terminal() {
  write_and_flush(kLeaveScreen);
  tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_mode_);
  sigprocmask(SIG_SETMASK, &saved_signals_, nullptr);
}

ScreenSize Terminal::size() const {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0) return {};
  return {window.ws_col, window.ws_row};
}

void Terminal::show(const Lines& lines) {
  std::string frame = "\x1b[H";
  for (const std::string& line : lines) frame += (&line == lines.data() ? "\x1b[K" : "\r\n\x1b[K") + line;
  write_and_flush(frame + (lines.size() < size().rows ? "\r\n\x1b[J" : ""));
}

Terminal::Event Terminal::wait_until(TimePoint deadline) {
  std::array<pollfd, 2> sources{{{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = signals_.get(), .events = POLLIN}}};
  const auto wait = std::max(deadline - Clock::now(), Duration::zero());
  if (poll(sources.data(), sources.size(), static_cast<int>(wait / 1ms)) <= 0) return Event::time;
  if (sources[1].revents != 0) {
    signalfd_siginfo signal{};
    return read(signals_.get(), &signal, sizeof signal) > 0 && signal.ssi_signo == SIGWINCH ? Event::redraw
                                                                                            : Event::quit;
  }
  char key = 0;
  return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q' ? Event::quit : Event::redraw;
}

}  // namespace culvert::admin
