#!/bin/bash
# shellcheck disable=SC2154
# Builds two packages in a clean root, and has guest.sh try them under systemd in a virtual machine with no network.

builder=$work/package-root
new_root "$builder" ccache
first=$work/first.deb
second=$work/second.deb

# build_package FILE [SUFFIX] installs only what the source package asks for.
build_package() {
  rm -rf "$checkout/build-deb" "$builder/build"
  "$checkout/scripts/package" --source "${@:2}" &&
    install -D -t "$builder/build" "$checkout"/build-deb/culvert_* &&
    inside "$builder" env DEB_BUILD_OPTIONS="${DEB_BUILD_OPTIONS:-}" bash -ec '
      cd /build
      apt-get build-dep -qq --no-install-recommends ./*.dsc
      dpkg-source --extract ./*.dsc source
      cd source
      dpkg-buildpackage --build=binary --no-sign' &&
    cp "$builder"/build/*.deb "$1"
}

check "the package builds with only its Build-Depends" build_package "$first"
((failures == 0)) || exit
build_package "$second" +2
inside "$builder" apt-get install -qq --no-install-recommends lintian
check "lintian has no error or warning" inside "$builder" bash -c 'lintian --fail-on error,warning --display-info /build/*.deb'
rm -rf --one-file-system "$builder"

root=$work/systemd-root
new_root "$root" systemd systemd-sysv dbus udev linux-image-cloud-amd64 iproute2 netcat-openbsd openssl
inside "$root" apt-get satisfy -qq --no-install-recommends "$(dpkg-deb --field "$first" Depends)"
inside "$root" apt-get clean
install -D -t "$root/prove" "$here/checks.sh" "$here/guest.sh"
cp "$first" "$root/prove/first.deb"
cp "$second" "$root/prove/second.deb"
cat >"$root/etc/systemd/system/prove.service" <<'END'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/prove/guest.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
END

rm -f "$work/disk" "$work/verdicts"
mke2fs -q -t ext4 -d "$root" "$work/disk" 2G
timeout 1200 qemu-system-x86_64 -m 1G -smp 2 -nic none -display none -no-reboot \
  -serial stdio -serial "file:$work/verdicts" -drive "file=$work/disk,format=raw,if=virtio" \
  -kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
  -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.unit=prove.service systemd.mask=getty.target" </dev/null
tr -d '\r' <"$work/verdicts" >&3
rm -rf --one-file-system "$root" "$work/disk"
grep -q '^# 0 failed' "$work/verdicts"
