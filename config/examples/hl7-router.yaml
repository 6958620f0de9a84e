# Routes HL7 version 2 messages by their type. Each sender gets the acknowledgements of the system that took its message.
#
#   $ printf 'MSH|^~\\&|WARD||HUB||20270104||ADT^A01|1|P|2.5\n' | mllp_send --loose --file /dev/stdin --port 2575 127.0.0.1

listeners:
  hl7:
    listen: ${HL7_LISTEN:-127.0.0.1:2575}
    pipeline:
      - decode: mllp
      - when: {hl7.MSH.9.1: ADT}
        forward: {to: "${HL7_PATIENTS:-127.0.0.1:2576}"}
      - when: {hl7.MSH.9.1: [ORM, OML, ORU]}
        forward: {to: "${HL7_LAB:-127.0.0.1:2577}"}
      # To reject an acknowledgement could start an endless exchange of them.
      - when: {hl7.MSH.9.1: ACK}
        drop: true
      - reject: No system takes this type of message
