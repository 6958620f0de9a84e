# One Modbus TCP address for a whole site: an inverter that speaks Modbus TCP, and meters on a serial line.
# Units 1 to 9 are the meters, and unit 100 is the inverter. A second address allows only reads.
# Clients must wait longer than culvert does, or they take a late exception for their next reply:
#
#   $ mbpoll -p 1502 -a 100 -o 5 127.0.0.1

upstreams:
  inverter:
    servers: ["${MODBUS_INVERTER:-127.0.0.1:5020}"]
    connect_delay: 100ms # some devices lose a request that comes right after the connect
  meters:
    servers: ["${MODBUS_SERIAL:-127.0.0.1:4196}"] # a serial device server that passes bytes on unchanged

listeners:
  control:
    listen: ${MODBUS_LISTEN:-127.0.0.1:1502}
    frame_timeout: 5s
    pipeline:
      - &decode {decode: {modbus: {max_length: 260}}} # the largest frame that Modbus TCP allows
      - &to_meters
        when: {modbus.unit: {min: 1, max: 9}}
        forward: {to: meters, mode: multiplex, encode: modbus_rtu, reply_timeout: 1s, request_gap: 5ms}
      - &no_such_unit {when: {modbus.unit: {not: 100}}, reject: true}
      - &renumber {set: {modbus.unit: 1}} # the inverter's own number; its replies get 100 back
      - &to_inverter {forward: {to: inverter, mode: multiplex}}

  dashboards:
    listen: ${MODBUS_READ_ONLY_LISTEN:-127.0.0.1:1503}
    frame_timeout: 5s
    pipeline:
      - *decode
      - {when: {modbus.is_write: true}, reject: true}
      - *to_meters
      - *no_such_unit
      - *renumber
      - *to_inverter
