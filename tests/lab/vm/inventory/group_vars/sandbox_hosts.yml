---
# How to reach it, and the lab's addresses. All else is the roles' default.
ansible_user: alice
ansible_become_password: lab-sudo
ansible_ssh_executable: "{{ inventory_dir }}/../../ssh"
ansible_ssh_transfer_method: piped
ansible_timeout: 120

guard_boundary:
  public_cidrs: [203.0.113.0/24, "2001:db8:113::/64"]
