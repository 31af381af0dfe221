"""Twenty sessions share an asyncio loop, and now and then all of them stall."""

import asyncio
import subprocess


def make_thumbnail() -> None:
    subprocess.run(["sleep", "0.1"], check=True)


async def upload(number: int) -> None:
    await asyncio.sleep(0.05)
    if number % 7 == 0:
        make_thumbnail()


async def session(number: int) -> None:
    await asyncio.sleep(0.02 * number)
    await upload(number)


async def main() -> None:
    await asyncio.gather(*(session(number) for number in range(20)))


asyncio.run(main())
