# Routes the ISO 8583 requests of many terminals by the card's BIN, over one signed-on connection to each host.
# It needs iso8583-switch.lua beside it, which says how the fields are written.

# culvert's own 0800s have fields 7 (time), 11 (STAN) and 70 (001 to sign on, 301 for an echo test).
# Each `expect` is fields 11, 39 and 70 of the 0810, so that only an approval passes.
x-link: &link
  open:
    - {send: "080082200000000000000400000000000000%{now}999998001", expect: "99999800001"}
  heartbeat:
    every: ${SWITCH_ECHO_EVERY:-60s}
    send: "080082200000000000000400000000000000%{now}999999301"
    expect: "99999900301"
  unsolicited:
    - {when: {network_answer: {exists: true}}, reply: "%{network_answer}"}
    - {when: {message: {regex: '^\d\d[02468]'}}, drop: true} # any other request of the host's is no reply

# Messages pass unchanged, so their MACs hold, and none is ever sent twice. With the class in the key, a reversal
# does not wait for the reply to the payment whose STAN it repeats.
x-requests: &requests
  mode: multiplex
  connections: 1
  match: {field: [terminal, stan, class]}
  queue_timeout: 5s
  reply_timeout: 30s

upstreams:
  host_a: {servers: ["${SWITCH_HOST_A:-127.0.0.1:6221}"], link: *link}
  host_b: {servers: ["${SWITCH_HOST_B:-127.0.0.1:6222}"], link: *link}

listeners:
  terminals:
    listen: ${SWITCH_LISTEN:-127.0.0.1:5220} # add `tls`, here and to the hosts, before card data crosses a network
    frame_timeout: 10s
    idle_timeout: 15m
    pipeline:
      - decode: {length_field: {length_bytes: 2, max_length: 8KiB}}
      # The hosts' messages pass through no step, so what is read from them must be a field.
      - fields:
          class: {offset: 1, bytes: 1}
          terminal: {script: iso8583-switch.lua, call: terminal}
          stan: {script: iso8583-switch.lua, call: stan}
          now: {script: iso8583-switch.lua, call: now}
          network_answer: {script: iso8583-switch.lua, call: network_answer}
          no_route: {script: iso8583-switch.lua, call: no_route}
      - script: iso8583-switch.lua # sets `bin`
      - {when: {bin: {prefix: "4"}}, forward: {<<: *requests, to: host_a}}
      - {when: {bin: {prefix: ["51", "52", "53", "54", "55"]}}, forward: {<<: *requests, to: host_b}}
      - reply: "%{no_route}"
