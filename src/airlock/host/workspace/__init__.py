"""The private copy: a folder goes into a guest, and the guest's work comes back as data.

Between the two stands a mirror, a bare repository on the host that belongs to the folder's owner:

    owner's folder ── source, send ──▶ mirror ── scripts/unpack.sh ──▶ /workspace
    owner's folder ◀── apply, fetch ── mirror ◀── receive, scripts/export.sh ── /workspace

A folder travels in two forms. Its *files* are one commit of their exact bytes, with no filter or submodule in the
way; `diff` and `apply` use that. Its *repositories* are ordinary git history; `fetch` uses those.

What must stay true:
- `transfer` talks to the guest as root, and reads only its id, free space and errors. All else runs as the owner.
- Git opens the guest's repositories only in the guest. The host gets a list of names and one pack, and checks both.
- Git on the host runs no program that a repository's settings name, since a live mount may have let a guest set them.
"""
