# Replaces a Netty gateway between clients with a 2-byte length prefix and servers with a 4-byte one.
# The payload (Kryo, Protobuf or anything else) passes untouched.
#
#   towards clients:  LengthFieldBasedFrameDecoder(65535, 0, 2, 0, 2), LengthFieldPrepender(2)
#   towards servers:  LengthFieldBasedFrameDecoder(1048576, 0, 4, 0, 4), LengthFieldPrepender(4)

upstreams:
  backend:
    servers: ["${GATEWAY_SERVER:-127.0.0.1:7001}"]
    balance: least

listeners:
  gateway:
    listen: ${GATEWAY_LISTEN:-127.0.0.1:7000}
    idle_timeout: 5m # IdleStateHandler(0, 0, 300)
    pipeline:
      - decode: {length_field: {length_bytes: 2, max_length: 65535}}
      - forward: {to: backend}
      - encode: {length_field: {length_bytes: 4, max_length: 1MiB}}
