"""An event loop that one task blocks for 150 ms at a time, while another uses more in slices."""

import asyncio
import sys
import time


async def harmless():
    while True:
        time.sleep(0.004)
        await asyncio.sleep(0)


def read_config():
    time.sleep(0.15)  # the stall


async def refresh():
    for _ in range(3):
        await asyncio.sleep(0.25)
        read_config()


def flush_log():
    time.sleep(0.1)


async def main():
    slices = asyncio.create_task(harmless(), name="slices")
    asyncio.get_running_loop().call_later(0.1, flush_log)
    await asyncio.create_task(refresh(), name="refresher")
    slices.cancel()


if sys.argv[1:] == ["uvloop"]:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
