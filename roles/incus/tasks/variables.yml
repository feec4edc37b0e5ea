---
# Importing this gives a play the role's variables, and runs nothing.
[]
