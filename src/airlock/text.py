"""What a guest wrote reaches a person only as plain text."""


def printable(text: object) -> str:
    """Control and direction-changing characters become their escapes."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text))
