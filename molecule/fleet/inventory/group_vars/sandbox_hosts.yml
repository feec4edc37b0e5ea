---
ansible_ssh_executable: "{{ inventory_dir }}/../../../tests/lab/ssh"
sandbox_profile_path: ["{{ inventory_dir }}/../profiles"]

# What the checks change from run to run, for every sandbox at once.
fleet_overrides:
  network:
    allow: "{{ [{'domain': fleet_extra_name, 'ports': [443]}] if fleet_extra_name is defined else [] }}"
