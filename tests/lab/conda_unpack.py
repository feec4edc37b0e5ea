"""conda_unpack.py SPEC PREFIX: one conda-forge package, without its dependencies. Needs requirements/conda.txt."""

import asyncio
import sys

from rattler import Gateway, Platform, install


async def unpack(spec: str, prefix: str) -> None:
    (builds,) = await Gateway().query(["conda-forge"], [Platform.current()], [spec], recursive=False)
    await install([max(builds, key=lambda build: build.build_number)], prefix, show_progress=False)


asyncio.run(unpack(*sys.argv[1:]))
