#!/bin/bash
# shellcheck disable=SC2154,SC2317
# Follows the README as a new user with sudo, on a minimal Debian system.

root=$work/fresh-root
new_root "$root" git sudo
inside "$root" useradd --create-home --shell /bin/bash newcomer
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
git clone --quiet --bare "$checkout" "$root/srv/culvert.git"
inside "$root" chown -R newcomer /srv/culvert.git
# The Dockerfile builds at the same path, so the two share their compiled files.
inside "$root" install -d -o newcomer /source
as_newcomer() { inside "$root" su --login newcomer --command "export CCACHE_DIR=/var/cache/ccache; $1"; }

# Runs the line that scripts/run tells its user to paste, then presses Ctrl-C.
try_the_demo() {
  set -m
  /source/scripts/run >run.log 2>&1 &
  until grep -q 'is ready' run.log; do
    kill -0 $! || { cat run.log; return 1; }
    sleep 1
  done
  eval "$(grep /dev/tcp run.log)" >answer
  kill -INT $!
  wait $! && cat run.log && grep -Fx 'hello password=***' answer
}

try_the_installed_binary() {
  culvert run --config /usr/local/share/culvert/culvert.yaml &
  eventually culvert health && prints '^hello$' ask 9900 hello && kill $! && wait $!
}

check "the system has no compiler" fails as_newcomer 'command -v cc c++ g++ cmake'
check "it clones from a git URL" as_newcomer 'git clone --quiet file:///srv/culvert.git /source'
check "scripts/run builds and starts the demo, and its line to paste works" as_newcomer "$(declare -f try_the_demo); try_the_demo"
check "scripts/test passes" as_newcomer 'cd /source && scripts/test'
grep -E 'tests passed|\(Failed\)|\(Timeout\)' "$log" | sed 's/^/        /' >&3 || true
check "cmake --install works" as_newcomer 'sudo cmake --install /source/build && sudo rm -rf /source'
check "the installed binary passes traffic with the checkout gone" \
  as_newcomer "$(declare -f eventually prints ask try_the_installed_binary); try_the_installed_binary"
((failures > 0)) || rm -rf --one-file-system "$root"
