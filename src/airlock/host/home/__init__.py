"""`home_files`: a copy of some of the owner's own files, such as an agent's instructions, in the guest's home.

`reading` finds them with the owner's rights, `keys` says which hold a key, `settings` fits an agent's settings to the
guest, and `transfer` sends the rest. What must stay true: no login file, denied path or key is sent, whatever links
lead to it; nothing comes back to the host; and a file that the guest has changed is never replaced.
"""
