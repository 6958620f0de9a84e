"""A pymodbus device, or ten clients of it: modbus_peer.py device|rtu_device|clients|rtu_clients PORT."""

import sys
from concurrent.futures import ThreadPoolExecutor

from pymodbus.client import ModbusTcpClient
from pymodbus.datastore import ModbusSequentialDataBlock, ModbusServerContext, ModbusSlaveContext
from pymodbus.server import StartTcpServer

try:
    from pymodbus import FramerType

    RTU, SOCKET = FramerType.RTU, FramerType.SOCKET
    SERVER_OPTIONS = {}
except ImportError:  # Debian 12's pymodbus 3.0
    from pymodbus.transaction import ModbusRtuFramer, ModbusSocketFramer

    RTU, SOCKET = ModbusRtuFramer, ModbusSocketFramer
    SERVER_OPTIONS = {"allow_reuse_address": True}

CLIENTS = 10
ROUNDS = 20
FRAMER = RTU if sys.argv[1].startswith("rtu_") else SOCKET


def run_device(port: int) -> None:
    """Only unit 1 answers."""
    registers = ModbusSlaveContext(hr=ModbusSequentialDataBlock(0, [0] * 100))
    StartTcpServer(context=ModbusServerContext({1: registers}, single=False), address=("127.0.0.1", port),
                   framer=FRAMER, ignore_missing_slaves=True, **SERVER_OPTIONS)


def count_right_answers(port: int, register: int) -> int:
    """Every client numbers its transactions from 1, so their ids collide."""
    right = 0
    with ModbusTcpClient("127.0.0.1", port=port, framer=FRAMER, timeout=15, retries=0) as client:
        for value in range(1000 * register, 1000 * register + ROUNDS):
            client.write_register(register, value, slave=1)
            right += client.read_holding_registers(register, count=1, slave=1).registers == [value]
    return right


def run_clients(port: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        right = sum(pool.map(count_right_answers, [port] * CLIENTS, range(CLIENTS)))
    print(f"{right} of {CLIENTS * ROUNDS} right")


if __name__ == "__main__":
    {"device": run_device, "clients": run_clients}[sys.argv[1].removeprefix("rtu_")](int(sys.argv[2]))
