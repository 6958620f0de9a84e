#!/bin/bash
# Verdicts go to descriptor 3, and all other output to the log.

failures=0

# check CLAIM COMMAND...
check() {
  if "${@:2}"; then
    echo "ok      $1" >&3
  else
    echo "FAILED  $1" >&3
    failures=$((failures + 1))
  fi
}

fails() { ! "$@"; }

# prints PATTERN COMMAND...
prints() {
  local output
  output=$("${@:2}" 2>&1) || true
  echo "$output"
  grep -qE -- "$1" <<<"$output"
}

eventually() {
  local deadline=$((SECONDS + ${patience:-60}))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.5
  done
}

# ask PORT LINE prints the answer.
ask() {
  # shellcheck disable=SC2016
  timeout 20 bash -c 'exec 4<>"/dev/tcp/127.0.0.1/$0"; echo "$1" >&4; head -n 1 <&4' "$1" "$2"
}
