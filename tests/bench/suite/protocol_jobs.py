"""Steps that read and write the fields of each protocol, and connections that their first message routes."""
import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .configs import RELAY, Setup
from .rig import CHURN, Work, compare, depth_for
from .session import Jobs, Session
from .tapes import FRAMINGS, KIB, Tape, text, varint


def json_event(value: int, filler: bytes) -> bytes:
    return b'{"text":"%s","user":{"id":%d}}\n' % (filler, value)


def syslog_line(value: int, filler: bytes) -> bytes:
    return b"<134>Jan  2 08:00:00 %d app[77]: %s\n" % (value, filler)


def hl7_result(value: int, filler: bytes) -> bytes:
    header = b"MSH|^~\\&|LAB|WARD|EHR|WARD|20270102080000||ORU^R01|1|P|2.5"
    return FRAMINGS["mllp"].frame(b"%s\rPID|1||%d\rOBX|1|TX|||%s\r" % (header, value, filler))


def fix_message(value: int, filler: bytes, kind: bytes = b"D") -> bytes:
    body = b"35=%s|49=%d|56=VENUE|34=1|52=20270102-08:00:00|58=%s|" % (kind, value, filler)
    message = (b"8=FIX.4.4|9=%d|%s" % (len(body), body)).replace(b"|", b"\x01")
    return message + b"10=%03d\x01" % (sum(message) % 256)


def mqtt_packet(first_byte: int, body: bytes) -> bytes:
    return bytes([first_byte]) + varint(len(body)) + body


def mqtt_string(value: bytes) -> bytes:
    return len(value).to_bytes(2, "big") + value


def mqtt_publish(value: int, filler: bytes) -> bytes:
    return mqtt_packet(0x30, mqtt_string(b"%d" % value) + filler)


def mqtt_connect(value: int, filler: bytes) -> bytes:
    """The filler is its will."""
    strings = b"".join(map(mqtt_string, (b"%d" % value, b"wills", filler)))
    return mqtt_packet(0x10, mqtt_string(b"MQTT") + b"\x04\x06\x00\x3c" + strings)


def modbus_write(value: int, filler: bytes) -> bytes:
    request = struct.pack(">BBHHB", 1, 16, value, len(filler) // 2, len(filler)) + filler
    return struct.pack(">3H", 1, 0, len(request)) + request


class Protocol(NamedTuple):
    framing: str
    field: str
    frame: Callable[[int, bytes], bytes]  # of the field's value, and text to carry
    sizes: dict[str, int] = {"64 B": 64, "16 KiB": 16 * KIB}  # of that text


PROTOCOLS = {
    "JSON": Protocol("line", "json.user.id", json_event),
    "syslog": Protocol("syslog", "syslog.host", syslog_line),
    "HL7": Protocol("mllp", "hl7.PID.3", hl7_result),
    "FIX": Protocol("fix", "fix.49", fix_message),
    "MQTT": Protocol("mqtt", "mqtt.topic", mqtt_publish),
    "Modbus": Protocol("modbus", "modbus.address", modbus_write, {"2 B": 2, "246 B": 246}),
}
USUAL, OTHER = 1000, 20000  # values of the field


def field_work(protocol: Protocol, size: int, step: str) -> Work:
    fillers = [text(size, number) for number in range(2 * depth_for(size))]
    usual, other = ([protocol.frame(value, filler) for filler in fillers] for value in (USUAL, OTHER))
    setting, sent, expected = {
        "no step": ("", usual, usual),
        "`when`": (f"{{when: {{{protocol.field}: {OTHER}}}, drop: true}}, ", map(bytes.__add__, other, usual), usual),
        "`set`": (f"set: {{{protocol.field}: {OTHER}}}, ", usual, other),
        "`count`": (f"count: {{name: seen, by: {protocol.field}}}, ", usual, usual),
    }[step]
    tape = Tape(tuple(zip(sent, expected, strict=True)), messages=2 if step == "`when`" else 1)
    return Work(tape, 16, depth_for(size), pipeline=f"decode: {protocol.framing}, {setting}{RELAY}", peers=())


def fields(session: Session) -> Jobs:
    for name, protocol in PROTOCOLS.items():
        for label, size in protocol.sizes.items():
            for step in ("no step", "`when`", "`set`", "`count`"):
                yield f"{name}, {label}/{step}", partial(compare, session, field_work(protocol, size, step), 0.5)


def modbus_gateway(session: Session) -> Jobs:
    """The reply to a write of one register is the request itself, so a server that echoes is a device."""
    writes = (struct.pack(">3H2B2H", number, 0, 6, 1, 6, number, 7) for number in range(4096))
    tape = Tape(tuple((write, write) for write in writes))
    for clients in (1, 256):
        work = Work(tape, clients, pipeline="decode: modbus, forward: {to: pool, mode: multiplex}", peers=())
        yield f"{clients}", partial(compare, session, work)


def first_message(session: Session) -> Jobs:
    for name, key, frame, sample in (
        ("MQTT", "mqtt.client_id", mqtt_connect, "mqtt_field_value(connect,client_identifier)"),
        ("FIX", "fix.49", partial(fix_message, kind=b"A"), "fix_tag_value(SenderCompID)"),
    ):
        framing = PROTOCOLS[name].framing
        rules = (" tcp-request inspect-delay 5s\n"
                 f" tcp-request content reject unless {{ req.payload(0,0),{framing}_is_valid }}\n"
                 f" balance hash req.payload(0,0),{sample}")
        setup = Setup([], balance="hash", key=key, rules={"haproxy": rules})
        for label, size in (("64 B", 64), ("8 KiB", 8 * KIB)):
            frames = (frame(USUAL + number, text(size, number)) for number in range(256))
            work = Work(Tape(tuple((each, each) for each in frames)), 32, habits=CHURN, servers=3,
                        pipeline=f"decode: {framing}, {RELAY}", peers=("haproxy",), setup=setup)
            yield f"{name}, {label}", partial(compare, session, work)
