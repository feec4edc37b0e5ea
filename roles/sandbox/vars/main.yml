---
sandbox_backends: >-
  {{ ([{'backend': 'incus', 'state': 'started'}] | product(sandbox_instances or []) | map('combine'))
     | rejectattr('state', 'eq', 'absent') | map(attribute='backend') | list }}
sandbox_needs_lima: "{{ 'lima' in sandbox_backends }}"
# A host with nothing to run gets Incus, unless Lima is all that its inventory names.
sandbox_needs_incus: >-
  {{ 'incus' in sandbox_backends or (sandbox_templates or []) | length > 0
     or 'lima' not in (sandbox_instances or []) | map(attribute='backend', default='incus') }}
