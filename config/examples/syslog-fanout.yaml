# Spreads syslog over three collectors, message by message, even when it all comes on one connection.
# Debug messages are dropped and secrets are masked on the way.
#
#   $ logger --tcp --server 127.0.0.1 --port 5514 'login user=7 password=hunter2'

upstreams:
  collectors:
    servers:
      - ${COLLECTOR_1:-127.0.0.1:6514}
      - ${COLLECTOR_2:-127.0.0.1:6515}
      - ${COLLECTOR_3:-127.0.0.1:6516}

listeners:
  syslog:
    listen: ${SYSLOG_LISTEN:-127.0.0.1:5514}
    on_bad_frame: skip # one oversized message does not cut off its sender
    pipeline:
      # Both forms of RFC 6587, counted and line by line. A message leaves in the form that it came in.
      - decode: {syslog: {max_length: 64KiB}}
      - {when: {syslog.severity: debug}, drop: true}
      - replace: {regex: '(?i)\b(password|token|secret)=\S+', with: '\1=***'}
      # Card numbers keep their last four digits.
      - replace: {regex: '\b\d{12}(\d{4})\b', with: '************\1'}
      # When every collector is full or down, the sender waits. A collector that stops discards what it has not read,
      # so `retry` sends its last messages again, and some may arrive twice. To restart one with no loss and no
      # repeats, run `culvert drain collectors ADDRESS --wait` first.
      - forward: {to: collectors, mode: spread, retry: true}
