#!/bin/bash
# shellcheck disable=SC2154,SC2317
# Builds the Dockerfile on a base image made here, and runs it as an engine would with --read-only --cap-drop ALL.

images() { buildah --root "$work/images" --runroot "$work/images-run" --storage-driver vfs "$@"; }
setting() { images inspect --type image --format "{{$1}}" culvert; }

rm -rf "$work/images" "$work/images-run"
new_root "$work/image-root"
container=$(images from scratch)
images add "$container" "$work/image-root" /
images config --env PATH=/usr/sbin:/usr/bin "$container"
images commit --rm "$container" base
rm -rf --one-file-system "$work/image-root"

check "the image builds" images bud --isolation chroot --pull-never --format docker --build-arg BASE=localhost/base \
  --volume "$work/ccache:/root/.cache/ccache" --tag culvert "$checkout"
root=$(images mount "$(images from --pull-never culvert)")
check "it has no compiler" test ! -e "$root/usr/bin/g++"

IFS=: read -r user group <<<"$(setting .Docker.Config.User)"
read -ra start <<<"$(setting 'range .Docker.Config.Entrypoint}}{{.}} {{end}}{{range .Docker.Config.Cmd}}{{.}} {{end')"
read -ra health <<<"$(setting 'range slice .Docker.Config.Healthcheck.Test 1}}{{.}} {{end')"
as_its_user=(env -i PATH=/usr/bin setpriv --reuid "$user" --regid "$group" --clear-groups --bounding-set -all --no-new-privs)

# shellcheck disable=SC2016
unshare --mount --net --pid --kill-child bash -ec '
  ip link set lo up
  mount --bind -o ro "$0" "$0"
  mount -t proc proc "$0/proc"
  mount --rbind /dev "$0/dev"
  mount -t tmpfs shm "$0/dev/shm"
  exec chroot "$0" "$@"' "$root" "${as_its_user[@]}" "${start[@]}" &
runner=$!
eventually grep -q . "/proc/$runner/task/$runner/children"
read -r pid <"/proc/$runner/task/$runner/children" || true
trap 'kill -KILL "$pid"' ERR
in_container() { nsenter --target "$pid" --mount --net --pid --root --wd "${as_its_user[@]}" "$@"; }
ask_container() { in_container bash -c "$(declare -f ask); ask 9000 '$1'"; }

check "its health check passes" eventually in_container "${health[@]}"
check "culvert is PID 1" prints '^culvert$' in_container cat /proc/1/comm
check "as user $user" prints "^Uid:\s+[1-9]" cat "/proc/$pid/status"
check "with no capability" prints '^CapBnd:\s+0+$' cat "/proc/$pid/status"
check "on a read-only root" prints 'Read-only' in_container touch /tmp/file
check "its user owns the folder for queues" prints "^${user%:*} 700$" in_container stat -c '%u %a' /var/lib/culvert
check "with no config mounted, the demo answers" prints '^password=\*\*\*$' ask_container password=hunter2
check "culvert status needs no flag" prints '^demo ' in_container culvert status
kill -TERM "$pid"
check "TERM stops it with status 0" wait "$runner"
rm -rf "$work/images" "$work/images-run"
