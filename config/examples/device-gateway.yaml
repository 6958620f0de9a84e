# Makes devices log in, keeps each on the same server, answers their heartbeats and closes those that fall silent.
# It needs device-gateway.lua beside it.
#
#   device:  LOGIN meter-17 SECRET    picks the server, which checks the secret, and closes the connection if it is wrong
#   device:  PING                     is answered here with PONG
#   device:  any other line           goes to that server, whose lines go to the device

upstreams:
  servers:
    servers:
      - ${DEVICE_SERVER_1:-127.0.0.1:6201}
      - ${DEVICE_SERVER_2:-127.0.0.1:6202}
    balance: hash
    key: device # the script sets it

listeners:
  devices:
    listen: ${DEVICE_LISTEN:-127.0.0.1:5200} # add `tls` before secrets cross a network
    pipeline:
      - decode: {line: {max_length: 64KiB}}
      - script:
          file: device-gateway.lua
          options:
            login_seconds: ${DEVICE_LOGIN_SECONDS:-10}
            silent_seconds: ${DEVICE_SILENT_SECONDS:-90} # three heartbeats, if they come every 30 s
      # The server is dialled for the login, so a client that never logs in costs it nothing.
      - forward: {to: servers}
