#include "daemon/cli/command_line.h"

#include <fmt/core.h>
#include <sys/auxv.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "config/config.h"
#include "core/base/text.h"
#include "daemon/admin/commands.h"
#include "daemon/admin/socket_path.h"
#include "daemon/cli/try_command.h"
#include "daemon/engine/engine.h"

namespace culvert {
namespace {

constexpr int kWrongUsage = 2;
constexpr const char* kLocalGroup = "Commands";
constexpr const char* kRemoteGroup = "Commands for a running daemon";

// As it was started, with symlinks not resolved: an upgrade runs whatever is there by then.
std::string own_path() {
  return std::filesystem::absolute(reinterpret_cast<const char*>(getauxval(AT_EXECFN)));  // NOLINT(*-int-to-ptr)
}

// CLI11 would read 010 as octal, and -1 as a huge number.
const CLI::Validator kFromOne(
    [](std::string& text) -> std::string {
      uint64_t number = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      if (error != std::errc() || end != text.data() + text.size() || number == 0) {
        return fmt::format("`{}` is not a whole number from 1 up", printable(text));
      }
      text = std::to_string(number);
      return {};
    },
    "");

const CLI::Validator kIdOrAll(
    [](std::string& text) -> std::string {
      return text == "all" || kFromOne(text).empty()
                 ? ""
                 : fmt::format("`{}` is neither a connection's id nor `all`", printable(text));
    },
    "");

const CLI::Validator kIpAddress(
    [](const std::string& text) -> std::string {
      return IpAddress::parse(text) ? "" : fmt::format("`{}` is not an IP address", printable(text));
    },
    "");

// An empty variable in a script must not turn a filter off.
const CLI::Validator kNotEmpty([](const std::string& text) -> std::string { return text.empty() ? "it is empty" : ""; },
                               "");

// Leaves out which options need or exclude each other: the error says so.
class BriefHelp : public CLI::Formatter {
 public:
  BriefHelp() {
    column_width(24);
    label("SUBCOMMAND", "COMMAND");
    label("Positionals", "Arguments");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() ? "" : " " + option->get_type_name();
  }
};

class CommandLine {
 public:
  explicit CommandLine(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {
    app_.set_version_flag("--version", "culvert " CULVERT_VERSION, "Print the version and exit");
    app_.require_subcommand(0, 1);
    app_.formatter(std::make_shared<BriefHelp>());
    add_run();
    add_file_commands();
    add_service_commands();
    add_inspection_commands();
    add_server_commands();
    app_.footer("`culvert COMMAND --help` describes a command. Exit status: 0 done, 1 failed, 2 wrong usage.");
  }

  int run() {
    try {
      app_.parse(std::vector<std::string>(arguments_.rbegin(), arguments_.rend() - 1));
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      const bool unknown = chosen.empty() && !arguments_[1].starts_with('-');
      fmt::print(stderr, "culvert: {}\nSee `culvert {}--help`.\n",
                 printable(unknown ? fmt::format("unknown command `{}`", arguments_[1]) : error.what()),
                 chosen.empty() ? "" : chosen.front()->get_name() + " ");
      return kWrongUsage;
    }
    if (action_) return action_();
    fmt::print(stderr, "{}", app_.help());
    return kWrongUsage;
  }

 private:
  using Action = std::function<int()>;

  CLI::App& add_command(const char* name, const char* summary, Action action) {
    CLI::App& command = *app_.add_subcommand(name, summary)->group(kLocalGroup);
    command.callback([this, chosen = std::move(action)] { action_ = chosen; });
    return command;
  }

  CLI::App& add_remote_command(const char* name, const char* summary, Action action) {
    CLI::App& command = *add_command(name, summary, std::move(action)).group(kRemoteGroup);
    command.add_option("-s,--socket", target_.socket, "The daemon's admin socket")->type_name("PATH");
    command.add_option("-c,--config", target_.config, "The daemon's file, to find its socket by")->type_name("FILE");
    return command;
  }

  CLI::Option* add_config_option(CLI::App& command) {
    const auto summary = fmt::format("By default $CULVERT_CONFIG, then {}", admin::kPackagedConfig);
    return command.add_option("-c,--config", file_, summary)->type_name("FILE");
  }

  std::filesystem::path file() const { return file_.empty() ? admin::default_config() : std::filesystem::path(file_); }

  Spec load_with_warnings() const {
    Spec spec = config::load_file(file());
    for (const std::string& warning : spec.warnings) fmt::print(stderr, "warning: {}\n", warning);
    return spec;
  }

  void add_run() {
    CLI::App& command = add_command("run", "Run the proxy in the foreground", [this] { return serve(); });
    auto* config = add_config_option(command);
    auto* watch = command.add_flag("--watch", run_.watch, "Reload when the file, a script or a certificate changes");
    auto* listen = command.add_option("--listen", run_.listen, "Be a plain proxy on this address, with no file");
    auto* to = command.add_option("--to", run_.to, "A server for --listen; repeat it for more");
    listen->type_name("ADDR")->needs(to)->excludes(config)->excludes(watch);
    to->type_name("ADDR")->needs(listen)->allow_extra_args(false);
    command.footer("Signals: TERM and INT stop (a second one at once), HUP reloads, USR2 upgrades.");
  }

  int serve() {
    if (run_.to.empty()) {
      run_.file = file();
    } else {
      try {
        run_.load();
      } catch (const config::Error& error) {
        fmt::print(stderr, "culvert: {}\n", error.what());
        return kWrongUsage;
      }
    }
    arguments_.front() = own_path();
    return run_service(arguments_, [this](EngineDescriptors given) { return Engine(run_, std::move(given)).run(); });
  }

  void add_file_commands() {
    add_config_option(add_command("check", "Check a file and all that it names, binding nothing", [this] {
      load_with_warnings();
      fmt::print("{}: ok\n", printable(file().string()));
      return EXIT_SUCCESS;
    }));

    CLI::App& attempt = add_command("try", "Run standard input through a listener's pipeline",
                                    [this] { return try_pipeline(load_with_warnings(), try_); });
    add_config_option(attempt);
    attempt.add_option("LISTENER", try_.listener, "The listener's name")->required()->type_name("");
    attempt.add_flag("--replies", try_.replies, "Take the input as replies from the server");
    attempt.add_flag("--show", try_.show, "Print a readable line for each message, with where it went and why");
    attempt.add_option("--to", try_.to, "Write only what this upstream would get, or with client, the answers")
        ->type_name("UPSTREAM");
    attempt.add_option("--client", try_.client, "The value of client.ip (default: 127.0.0.1)")->type_name("IP");
    attempt.add_option("--client-name", try_.client_name, "The value of tls.client_name")->type_name("NAME");
    attempt.add_option("--sni", try_.sni, "The value of tls.sni")->type_name("NAME");
    attempt.add_option("--route", try_.route, "Use this route, counted from 1")->type_name("N")->transform(kFromOne);

    add_command("schema", "Print the file's JSON Schema, for editors", [] {
      fmt::print("{}", config::json_schema());
      return EXIT_SUCCESS;
    });
  }

  void add_service_commands() {
    add_remote_command("reload", "Reread the file and all that it names", [this] { return admin::reload(target_); });
    add_remote_command("upgrade", "Move live connections to the binary now at the daemon's path",
                       [this] { return admin::upgrade(target_); });
    add_remote_command("health", "Exit with 0 if the daemon is ready", [this] { return admin::health(target_); });
  }

  void add_inspection_commands() {
    add_remote_command("status", "Show listeners, workers and servers", [this] {
      return admin::status(target_, status_);
    }).add_flag("--json", status_.json, "Print JSON");
    add_remote_command("top", "Show the same live, with rates", [this] {
      return admin::top(target_, top_);
    }).add_flag("--clients", top_.clients, "Show the busiest clients");

    CLI::App& list = add_remote_command("connections", "List or close connections", [this] { return list_or_close(); });
    add_client_option(list, connections_.client);
    list.add_option("--listener", connections_.listener, "Only this listener's")->type_name("NAME")->check(kNotEmpty);
    auto* stale = list.add_flag("--stale", connections_.stale, "Only those that keep the steps of an earlier file");
    auto* closed = list.add_flag("--closed", connections_.closed, "List those that ended lately")->excludes(stale);
    auto* sort = list.add_option("--sort", connections_.sort, "Greatest first, by rate, bytes or buffered");
    sort->type_name("KEY")->check(CLI::IsMember({"rate", "bytes", "buffered"}).description(""));
    list.add_flag("--json", connections_.json, "Print JSON");
    auto* close = list.add_option("--close", connections_.close, "Close this connection, or all that would be listed");
    close->type_name("ID|all")->transform(kIdOrAll)->excludes(closed)->excludes(sort);

    CLI::App& tap = add_remote_command("tap", "Print a listener's messages as they pass",
                                       [this] { return admin::tap(target_, tap_); });
    tap.add_option("LISTENER", tap_.listener, "The listener's name")->required()->type_name("");
    add_client_option(tap, tap_.client);
    tap.add_option("--count", tap_.count, "Stop after this many messages")->type_name("N")->transform(kFromOne);
    tap.add_flag("--payload", tap_.payload, "Print the bytes as well as the sizes");
    auto* dropped = tap.add_flag("--dropped", tap_.dropped, "Print those that steps drop, each with its step");
    tap.add_flag("--raw", tap_.raw, "Write the bytes that clients send, as input for try")->excludes(dropped);
  }

  int list_or_close() const {
    const admin::ConnectionsOptions& given = connections_;
    const bool has_filter = !given.client.empty() || !given.listener.empty() || given.stale;
    const char* fault = nullptr;
    if (has_filter && !given.close.empty() && given.close != "all")
      fault = "a filter goes with --close all, not with an id";
    if (given.closed && !given.sort.empty() && given.sort != "bytes")
      fault = "closed connections can only be sorted by bytes";
    if (!fault) return admin::connections(target_, given);
    fmt::print(stderr, "culvert: {}\nSee `culvert connections --help`.\n", fault);
    return kWrongUsage;
  }

  static CLI::Option* add_client_option(CLI::App& command, std::string& client) {
    return command.add_option("--client", client, "Only this client's")->type_name("IP")->check(kIpAddress);
  }

  void add_server_commands() {
    CLI::App& drain =
        add_remote_command("drain", "Take a server out of use", [this] { return admin::drain(target_, drain_); });
    CLI::App& enable = add_remote_command("enable", "Put a drained server back",
                                          [this] { return admin::enable(target_, drain_.server); });
    for (CLI::App* command : {&drain, &enable}) {
      command->add_option("UPSTREAM", drain_.server.upstream, "The upstream's name")->required()->type_name("");
      command->add_option("SERVER", drain_.server.address, "The server's address or name")->required()->type_name("");
    }
    drain.add_flag("--wait", drain_.wait, "Return once its connections have ended");
    drain.add_flag("--close", drain_.close, "End its connections");
  }

  std::vector<std::string> arguments_;
  CLI::App app_{"A TCP proxy that understands messages.", "culvert"};
  Action action_;

  std::string file_;
  RunOptions run_;
  TryOptions try_;
  admin::Target target_;
  admin::StatusOptions status_;
  admin::TopOptions top_;
  admin::ConnectionsOptions connections_;
  admin::DrainOptions drain_;
  admin::TapOptions tap_;
};

}  // namespace

int run_command_line(std::vector<std::string> arguments) {
  try {
    const int status = CommandLine(std::move(arguments)).run();
    if (std::fflush(stdout) == 0) return status;
    fmt::print(stderr, "culvert: cannot write the output: {}\n", error_text(errno));
  } catch (const config::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
  } catch (const std::exception& error) {
    fmt::print(stderr, "culvert: {}\n", error.what());
  }
  return EXIT_FAILURE;
}

}  // namespace culvert
