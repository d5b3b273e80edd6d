"""Reads the cgminer and Claymore APIs on two loopback ports with pyasic and pyethminer."""

import asyncio
import json
import sys

from pyasic.rpc.cgminer import CGMinerRPCAPI
from pyethminer import EthminerApi


async def main() -> None:
    cgminer = CGMinerRPCAPI("127.0.0.1", int(sys.argv[1]))
    claymore = EthminerApi()
    claymore.connect("127.0.0.1", int(sys.argv[2]))
    claymore.ping()
    answers = {
        "version": await cgminer.version(),
        "pools": await cgminer.pools(),
        "joined": await cgminer.multicommand("summary", "devs"),
        "claymore": claymore.getStats(),
    }
    print(json.dumps(answers))


if __name__ == "__main__":
    asyncio.run(main())
