"""Guard: carries one sandbox's traffic, as far as its policy allows. docs/enforcement.md gives the reading order."""
