# Sends each RPC call to the servers of the service that it names, over a few connections that all clients share.
# It needs rpc-gateway.lua beside it.
#
#   frame:  length (4 bytes)  id (8)  kind (1)  the rest
#   kind:   0 call, 1 result, 2 error, 3 ping, 4 pong. An answer has the id of its call or ping.
#   call:   the rest is the length of the service's name (2), the name, and arguments in any form
#   Netty:  LengthFieldBasedFrameDecoder(1048576, 0, 4, 0, 4), LengthFieldPrepender(4)

# Pings find a server that has hung, and keep its IdleStateHandler from closing a quiet connection.
x-link: &link
  heartbeat:
    every: ${RPC_PING_EVERY:-30s}
    send: {hex: "00 00 00 00 00 00 00 00 03"}
    expect: {hex: "00 00 00 00 00 00 00 00 04"}

# Clients may all use the same ids: a server sees culvert's, and each answer gets its client's back.
x-calls: &calls
  mode: multiplex
  match: {id: {offset: 4, bytes: 8}}
  queue_timeout: 5s # while a service has no server, its caller's later calls wait too
  reply_timeout: 30s

upstreams:
  orders:
    servers:
      - ${RPC_ORDERS_1:-127.0.0.1:6211}
      - ${RPC_ORDERS_2:-127.0.0.1:6212}
    link: *link
  users:
    servers:
      - ${RPC_USERS:-127.0.0.1:6213}
    link: *link

listeners:
  rpc:
    listen: ${RPC_LISTEN:-127.0.0.1:5210}
    frame_timeout: 10s
    idle_timeout: 5m
    pipeline:
      - decode: {length_field: {length_bytes: 4, max_length: 1MiB}}
      - fields: {id: {offset: 0, bytes: 8}}
      - script: rpc-gateway.lua # sets `service`
      - {when: {service: shop.Orders}, forward: {<<: *calls, to: orders}}
      - {when: {service: [shop.Users, shop.Sessions]}, forward: {<<: *calls, to: users}}
      - reply: '%{id}\x02no such service'
