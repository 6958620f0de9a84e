# Carries the JSON-RPC calls of many clients over one connection to a server, which may answer in any order.
#
#   $ echo '{"jsonrpc": "2.0", "id": 1, "method": "echo", "params": ["hello"]}' | nc -q1 127.0.0.1 5180

listeners:
  rpc:
    listen: ${RPC_LISTEN:-127.0.0.1:5180}
    pipeline:
      - decode: json
      # A batch is an array, which has no id of its own to be matched by. A broken call has no method either.
      - when: {json.method: {exists: false}}
        reply: '{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Invalid Request"}}'
      - forward:
          to: ${RPC_SERVER:-127.0.0.1:6180}
          mode: multiplex
          connections: 1
          # Clients may all use the same ids: the server sees culvert's, and each reply gets its client's back.
          match: {field: json.id}
          # A notification has no id, and gets no reply.
          no_reply: {json.id: {exists: false}}
