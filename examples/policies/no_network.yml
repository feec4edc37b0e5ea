---
# Untrusted code with no egress at all.
policy_template: no_network
