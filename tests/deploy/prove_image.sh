#!/bin/bash
# shellcheck disable=SC2154,SC2317
# Builds the Dockerfile on a base image made here, and runs it as an engine would with --read-only --cap-drop ALL:
# alone, and as the pod of each Kubernetes manifest.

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
read -ra entry_point <<<"$(setting 'range .Docker.Config.Entrypoint}}{{.}} {{end')"
read -ra arguments <<<"$(setting 'range .Docker.Config.Cmd}}{{.}} {{end')"
read -ra health <<<"$(setting 'range slice .Docker.Config.Healthcheck.Test 1}}{{.}} {{end')"
as_its_user=(env -i PATH=/usr/bin setpriv --reuid "$user" --regid "$group" --clear-groups --bounding-set -all --no-new-privs)

# start_container ARGUMENT... runs the image's entry point.
start_container() {
  # shellcheck disable=SC2016
  unshare --mount --net --pid --kill-child bash -ec '
    ip link set lo up
    mount --bind -o ro "$0" "$0"
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount -t tmpfs shm "$0/dev/shm"
    [[ ! -d $1 ]] || mount --bind "$1" "$0/var/lib/culvert"
    exec chroot "$0" "${@:2}"' "$root" "$volume" "${as_its_user[@]}" "${entry_point[@]}" "$@" &
  runner=$!
  eventually grep -q . "/proc/$runner/task/$runner/children"
  read -r pid <"/proc/$runner/task/$runner/children" || true
  eventually grep -qx culvert "/proc/$pid/comm"
}
stop_container() { kill -TERM "$pid" && wait "$runner"; }
trap 'kill -KILL "$pid"' ERR
in_container() { nsenter --target "$pid" --mount --net --pid --root --wd "${as_its_user[@]}" "$@"; }
ask_container() { in_container bash -c "$(declare -f ask); ask 9000 '$1'"; }

volume=$work/image-volume
rm -rf "$volume"
start_container "${arguments[@]}"
check "its health check passes" eventually in_container "${health[@]}"
check "culvert is PID 1" prints '^culvert$' in_container cat /proc/1/comm
check "as user $user" prints "^Uid:\s+[1-9]" cat "/proc/$pid/status"
check "with no capability" prints '^CapBnd:\s+0+$' cat "/proc/$pid/status"
check "on a read-only root" prints 'Read-only' in_container touch /tmp/file
check "its user owns the folder for queues" prints "^${user%:*} 700$" in_container stat -c '%u %a' /var/lib/culvert
check "with no config mounted, the demo answers" prints '^password=\*\*\*$' ask_container password=hunter2
check "culvert status needs no flag" prints '^demo ' in_container culvert status
check "TERM stops it with status 0" stop_container

# start_pod MANIFEST takes the config from its ConfigMap.
start_pod() {
  sed -n '/culvert.yaml: |/,/^---/s/^    //p' "$checkout/docker/$1" >"$root/etc/culvert/culvert.yaml"
  start_container run --watch
}
in_network() { nsenter --target "$pid" --net timeout 60 "$@"; }
probes_pass() { in_network curl --noproxy '*' --fail-early --fail --silent http://127.0.0.1:9901/{readyz,healthz}; }
messages() { seq --format '<13>Jan  1 00:00:00 host app: %g' 1000; }
send_messages() { messages | in_network nc -N 127.0.0.1 5514; }
has_collected() { messages | cmp - "$work/collected"; }
echo '127.0.0.1 backend collector' >"$root/etc/hosts"

start_pod kubernetes.yaml
check "as the Deployment's pod, it passes its probes" eventually probes_pass
check "and stops with status 0" stop_container

# As the kubelet prepares a new volume for fsGroup.
install -d -m 2775 -g "$group" "$volume"
start_pod kubernetes-queue.yaml
check "as the StatefulSet's pod, it passes its probes with no collector" eventually probes_pass
send_messages
check "it queues 1,000 messages" eventually prints '"queued": 1000\b' in_container culvert status --json
check "it stops with status 0" stop_container
start_pod kubernetes-queue.yaml
nsenter --target "$pid" --net nc -dl 127.0.0.1 514 >"$work/collected" &
check "the next pod on its volume delivers them all, in order" eventually has_collected
stop_container
rm -rf "$work/images" "$work/images-run" "$volume"
