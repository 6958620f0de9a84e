#!/bin/bash
# Runs as root in the virtual machine of prove_systemd.sh. Verdicts go to its second serial port.
# shellcheck disable=SC2317
set -u
exec 3>/dev/ttyS1
export SYSTEMD_PAGER='' SYSTEMD_COLORS=0
# shellcheck source=tests/deploy/checks.sh
source /prove/checks.sh
config=/etc/culvert/culvert.yaml

property() { systemctl show --value --property "$1" culvert.service; }
engine() { cat "/proc/$(property MainPID)/task/"*/children | tr -d ' '; }
journal() { journalctl --quiet --unit culvert.service "$@"; }
held_connection_answers() { echo "$1" >&5 && prints "^$1$" timeout 20 head -n 1 <&5; }
certificate() { timeout 20 openssl s_client -connect 127.0.0.1:443 </dev/null; }
thread_named() { grep -lx "$1" "/proc/$(engine)/task/"*/comm | cut -d/ -f5; }
ask_local() { echo "$1" | timeout 20 nc -NU /run/culvert/local.sock; }

# As a renewal does: a new file, which only root can read.
issue_certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" -keyout /tmp/key -out /tmp/cert
  install -m 0600 /tmp/key /etc/culvert/site.key
  install -m 0644 /tmp/cert /etc/culvert/site.pem
}

# Holds one thread still for a minute, as a debugger would: ptrace, with PTRACE_SEIZE and PTRACE_INTERRUPT.
stall_a_worker() {
  local thread
  thread=$(thread_named worker-0)
  perl -e 'syscall(101, $_, 0 + $ARGV[0], 0, 0) == 0 or die $! for 0x4206, 0x4207; alarm 60; waitpid($ARGV[0], 1 << 30) for 1, 2' "$thread"
}

check "the package installs" dpkg --install /prove/first.deb
check "the service is active once it is installed" prints '^active$' property ActiveState
check "the default config echoes on loopback" prints '^hello$' ask 9900 hello
check "systemd has its status text" prints 'Serving 1 listener' property StatusText
check "it is not root" prints '^culvert$' stat -c %U "/proc/$(engine)"
check "it has a folder for queues" prints '^culvert 700$' stat -c '%U %a' /var/lib/culvert
check "root's culvert status needs no flag" prints '127.0.0.1:9900' culvert status
check "another user is refused" prints 'owner and root' setpriv --reuid 65534 culvert status
check "it has man pages and completion" ls /usr/share/man/man{1/culvert.1,5/culvert.yaml.5}.gz /usr/share/bash-completion/completions/culvert
check "its workers are pinned inside the sandbox" prints '"cpu": 1' culvert status --json
check "its accepting thread gets SCHED_BATCH there" prints SCHED_BATCH chrt --pid "$(thread_named boss)"
check "it starts with no warning" fails prints . journal --priority warning
exposure=$(systemd-analyze security culvert.service | grep -oP 'exposure level.*: \K[0-9.]+')
check "its exposure is $exposure, at most 2.0" systemd-analyze security --threshold 20 culvert.service
check "systemd finds no fault in the units" fails prints . systemd-analyze verify --man=no culvert.service culvert.socket

issue_certificate first
cat >>$config <<'END'
  secure: {listen: ":443", tls: {cert: site.pem, key: site.key}, pipeline: [echo]}
  front: {listen: 127.0.0.1:9000, pipeline: [decode: line, forward: {to: "localhost:9900"}]}
END
check "a good config reloads" systemctl reload culvert
check "the new listener forwards to a host name" eventually prints '^hello$' ask 9000 hello
check "port 443 is bound, with a key that only root could read" prints 'CN ?= ?first' certificate
issue_certificate renewed
systemctl reload culvert
check "a reload takes up the renewed key" prints 'CN ?= ?renewed' certificate

exec 5<>/dev/tcp/127.0.0.1/9000
cp $config /prove/good.yaml
echo 'listners: {}' >>$config
check "a bad config fails the reload" fails systemctl reload culvert
check "an open connection goes on" held_connection_answers after-reload
check "the journal has the cause as an error" eventually prints listners journal --priority err --grep 'reload failed'
check "and its start as mere information" prints 'is ready' journal --priority info..info
check "a package whose upgrade is refused says why" prints 'listners' dpkg --install /prove/first.deb
check "and the old version keeps the connection" held_connection_answers after-refusal
cp /prove/good.yaml $config

main=$(property MainPID)
old_engine=$(engine)
check "a newer package moves the open connections" prints 'upgraded: 2 connections moved' dpkg --install /prove/second.deb
check "the connection goes on" held_connection_answers after-upgrade
check "the PID stays" prints "^$main$" property MainPID
check "the old engine exits" eventually test ! -e "/proc/$old_engine"
check "the engine runs the new file" test "/proc/$(engine)/exe" -ef /usr/bin/culvert
check "the edited config is kept" cmp $config /prove/good.yaml
echo '  low: {listen: "127.0.0.1:444", pipeline: [echo]}' >>$config
check "the new engine can bind a low port too" systemctl reload culvert
exec 5>&-

check "it stops" systemctl stop culvert
check "with success" prints '^success$' property Result
check "and culvert status says that it is not running" prints 'no daemon is running' culvert status
check "a package does not try to upgrade a stopped service" fails prints 'old version' dpkg --install /prove/second.deb
systemctl stop culvert

echo '  local: {listen: "unix:/run/culvert/local.sock", pipeline: [echo]}' >>$config
mkdir -p /run/systemd/system/culvert.{service,socket}.d
printf '[Socket]\nListenStream=/run/culvert/local.sock\n' >/run/systemd/system/culvert.socket.d/local.conf
printf '[Service]\nWatchdogSec=6s\n' >/run/systemd/system/culvert.service.d/watchdog.conf
systemctl daemon-reload
check "the socket unit starts" systemctl start culvert.socket
check "without the service" prints '^inactive$' property ActiveState
exec 5<>/dev/tcp/127.0.0.1/9900
check "a client starts the service and is answered" held_connection_answers activated
check "that client has keep-alive" eventually prints keepalive ss -Htno state established src 127.0.0.1:9900
exec 5>&-
systemctl restart culvert
check "a Unix socket in /run/culvert lasts through a restart" prints '^restarted$' ask_local restarted
systemctl stop culvert
check "and through a stop, after which it starts the service" prints '^stopped$' ask_local stopped
check "an activated service upgrades" eventually culvert upgrade
sleep 10
check "the new engine feeds the watchdog" prints '^0$' property NRestarts
stall_a_worker &
check "a stuck worker trips the watchdog" eventually prints 'Watchdog timeout' journal --grep Watchdog
check "the service is restarted and answers" eventually prints '^again$' ask 9900 again

check "the package is purged" dpkg --purge culvert
check "and nothing listens any more" fails ask 9900 hello
journal --no-hostname
echo "# $failures failed" >&3
