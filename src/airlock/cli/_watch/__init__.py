"""The live view of `airlock watch`.

`feed` reads the host into a `snapshot`, which `drawing` turns into `lines`. `selection` says what a key means, and
`deciding` carries that out. `app` joins them to the terminal, and alone uses prompt_toolkit's event loop.
"""
