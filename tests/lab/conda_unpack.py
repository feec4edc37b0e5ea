"""conda_unpack.py PREFIX solved|alone SPEC…: conda-forge's packages, with or without their dependencies.

Needs requirements/conda.txt.
"""

import asyncio
import sys

from rattler import Gateway, Platform, VirtualPackage, install, solve


async def unpack(prefix: str, how: str, *specs: str) -> None:
    if how == "solved":
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    else:
        (builds,) = await Gateway().query(["conda-forge"], [Platform.current()], specs, recursive=False)
        records = [max(builds, key=lambda build: build.build_number)]
    await install(records, prefix, show_progress=False)


asyncio.run(unpack(*sys.argv[1:]))
