# Lets many Modbus TCP clients share a device that accepts one connection and one request at a time.
# Each request gets a transaction id of its own on the way up, and the client's id back in the reply.
# A request that the device does not answer gets an exception, and its client stays connected.

upstreams:
  device:
    servers: ["${MODBUS_DEVICE:-127.0.0.1:5020}"]
    connect_delay: 100ms # some devices lose a request that comes right after the connect

listeners:
  modbus:
    listen: ${MODBUS_LISTEN:-127.0.0.1:1502}
    frame_timeout: 5s
    pipeline:
      - decode: {modbus: {max_length: 260}} # the largest frame that Modbus TCP allows
      # For modbus, `connections` and `max_in_flight` are 1 unless you raise them.
      - forward:
          to: device
          mode: multiplex
          # request_gap: 20ms # for a gateway to a slow serial line
