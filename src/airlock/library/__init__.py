"""The collection's library, by public names. No other part of `airlock` imports from the collection.

Ansible's modules share that code, so it lives in plugins/module_utils. It comes in parts here, so that a process
loads only what it uses: Guard needs only `policy` and `codec`.
"""
