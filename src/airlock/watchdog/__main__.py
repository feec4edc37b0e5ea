import asyncio

from airlock.watchdog.daemon import Watchdog

asyncio.run(Watchdog().run())
