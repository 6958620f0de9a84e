# Speaks GT06 to GPS trackers, and gives collectors one line of JSON for each packet. It needs tracker.lua beside it.
#
#   packet:  78 78  length (1 byte)  type (1)  content  serial (2)  CRC (2)  0d 0a
#   or:      79 79  length (2 bytes), and then the same. The length counts from the type to the CRC.

upstreams:
  collectors:
    servers:
      - ${TRACKER_COLLECTOR_1:-127.0.0.1:6231}
      - ${TRACKER_COLLECTOR_2:-127.0.0.1:6232}
    balance: hash
    key: json.imei # each tracker's packets stay in order
    # queue: {path: /var/lib/culvert/trackers.queue} # trackers go on while every collector is down

listeners:
  trackers:
    listen: ${TRACKER_LISTEN:-127.0.0.1:5023}
    frame_timeout: 30s
    idle_timeout: 10m # a tracker sends its status every three minutes
    pipeline:
      - decode: {script: {file: tracker.lua, max_length: 2KiB}}
      - script: tracker.lua
      # `retry` sends a crashed collector's last lines again, so some may arrive twice.
      - forward: {to: collectors, mode: spread, match: none, retry: true}
      - encode: line
