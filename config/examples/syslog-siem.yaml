# Sends every log message to an archive, and those about security to a SIEM as well.
#
#   $ logger --tcp --server 127.0.0.1 --port 5514 --priority auth.warning 'login failed'

upstreams:
  archive:
    servers:
      - ${ARCHIVE:-127.0.0.1:6514}
  siem:
    servers:
      - ${SIEM:-127.0.0.1:6515}
    # While the SIEM is down its messages wait here. With no queue, the senders would wait, and so would the archive.
    queue:
      path: ${SIEM_QUEUE:-/var/lib/culvert/siem.queue}

listeners:
  syslog:
    listen: ${SYSLOG_LISTEN:-127.0.0.1:5514}
    on_bad_frame: skip # one oversized message does not cut off its sender
    pipeline:
      - decode: {syslog: {max_length: 64KiB}}
      - count: {name: logs, by: syslog.severity}
      - when:
          - {syslog.facility: [auth, authpriv]}
          - {syslog.app: [sshd, sudo]}
        copy: {to: siem, mode: spread}
      - forward: {to: archive, mode: spread}
