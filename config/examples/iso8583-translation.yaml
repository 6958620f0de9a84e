# Joins two ISO 8583 systems that write the length differently. Replies are translated back.
#
#   terminal:  "0020" + 20 bytes     four ASCII digits
#   host:      00 14  + 20 bytes     two binary bytes

listeners:
  terminals:
    listen: ${ISO8583_LISTEN:-127.0.0.1:8583}
    frame_timeout: 10s
    pipeline:
      # A length of 0 is a keep-alive, from a terminal or from the host. It is answered here, and goes no further.
      - decode: {length_field: {length_bytes: 4, format: ascii, zero: echo}}
      - forward: {to: "${ISO8583_HOST:-127.0.0.1:8584}"}
      - encode: {length_field: {length_bytes: 2}}
