"""Clients that keep one connection for the whole run, through a script that remembers all that each has sent."""
import asyncio
import contextlib
import ssl
import zlib

from ..daemon import PATIENCE, require
from ..session import HOST
from .echo_server import EchoServer
from .workload import Activity, Workload

# A message that is lost, repeated or seen with another client's state spoils the stamps of all later ones.
SCRIPT = """
function on_open(connection) connection.state.seen = {count = 0, digest = ""} end

function on_message(message, connection)
  local seen = connection.state.seen
  seen.count = seen.count + 1
  seen.digest = string.format("%08x", culvert.crc32(seen.digest .. message.bytes))
  message.bytes = seen.count .. " " .. seen.digest .. " " .. message.bytes
end
"""
FORWARDS = {"dedicated": "{to: secure}", "pooled": "{to: secure, mode: multiplex, match: order, connections: 1}"}
LISTENERS = {f"script_{name}{tls}": forward for name, forward in FORWARDS.items() for tls in ("", "_tls")}


class Scripts(Workload):
    """The server has TLS and never fails, so nothing excuses the end of a connection."""

    def upstreams(self, edition: int) -> dict[str, str]:
        tls = f"{{ca: {self.run.pem.name}, server_name: {HOST}}}"
        return {"secure": f"servers: [{self.run.address('secure server')}], tls: {tls}"}

    def listeners(self, edition: int) -> dict[str, str]:
        """New options make it another step, which must inherit the state."""
        script = f"{{file: stamp.lua, options: {{edition: {edition // 2}}}}}"
        return {name: f"pipeline: [decode: line, script: {script}, forward: {forward}]"
                for name, forward in LISTENERS.items()}

    async def start_servers(self, held: contextlib.ExitStack) -> None:
        (self.run.folder / "stamp.lua").write_text(SCRIPT)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.run.pem)
        await EchoServer(self.run.ports["secure server"], tls).start()

    def activities(self) -> list[Activity]:
        return [self.client(name) for name in LISTENERS for _ in range(2)]

    async def client(self, listener: str) -> None:
        run, count, digest = self.run, 0, b""
        async with run.connect(listener) as (reader, writer):
            while not run.stopping:
                lines = [run.dice.randbytes(size).hex().encode()
                         for size in run.dice.choices([4, 50, 1500], k=run.dice.randint(1, 20))]
                data = b"\n".join([*lines, b""])
                cut = run.dice.randrange(len(data))
                writer.write(data[:cut])
                await run.pause(0, 0.05)
                writer.write(data[cut:])
                async with asyncio.timeout(PATIENCE):
                    for line in lines:
                        count, digest = count + 1, b"%08x" % zlib.crc32(digest + line)
                        reply = await reader.readline()
                        require(reply == b"%d %s %s\n" % (count, digest, line),
                                f"{listener}: message {count} came back as {reply!r:.60}")
                run.tally["script messages checked"] += len(lines)
