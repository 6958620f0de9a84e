"""HL7 peers, by python-hl7.

hl7_peer.py serve PORT NAME      acknowledges as MSH-15 and MSH-16 ask, with NAME as its application
hl7_peer.py send PORT SENDERS TYPE...
    Each sender sends these types in turn, all with the same control ids, and the first prints its acknowledgements.
    A type that ends in + asks for both acknowledgements of enhanced mode, and one that ends in - only for the first.
"""
import asyncio
import sys

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, open_hl7_connection, start_hl7_server

MODES = {"+": "AL|AL", "-": "AL|NE"}


async def serve(port: int, name: str) -> None:
    async def acknowledge(reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        try:
            while True:
                message = await reader.readmessage()
                accept, application = message["MSH.15"], message["MSH.16"]
                for code in ["CA"] * (accept == "AL") + ["AA"] * (application != "NE"):
                    writer.writemessage(message.create_ack(code, application=name))
                    await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await start_hl7_server(acknowledge, "127.0.0.1", port)
    await server.serve_forever()


async def send(port: int, sender: str, types: list[str]) -> list[str]:
    reader, writer = await open_hl7_connection("127.0.0.1", port)
    seen = []
    for number, kind in enumerate(types):
        header = f"MSH|^~\\&|{sender}|WARD|HUB|MAIN|20270104120000||{kind.rstrip('+-')}|{number}|P|2.5|||"
        writer.writemessage(hl7.parse(header + MODES.get(kind[-1], "|") + "\rPID|1||1234^^^MAIN||DOE^JANE"))
        for _ in range(2 if kind.endswith("+") else 1):
            ack = await reader.readmessage()
            assert (ack["MSH.5"], ack["MSA.2"]) == (sender, str(number)), repr(str(ack))
            seen.append(f"{ack['MSH.3']}:{ack['MSA.1']}")
    writer.close()
    return seen


async def send_all(port: int, senders: int, types: list[str]) -> None:
    first, *others = await asyncio.gather(*(send(port, f"SENDER{n}", types) for n in range(senders)))
    assert all(other == first for other in others), others
    print(*first)


if sys.argv[1] == "serve":
    asyncio.run(serve(int(sys.argv[2]), sys.argv[3]))
else:
    asyncio.run(send_all(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]))
