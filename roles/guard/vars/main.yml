---
guard_packages: [dnsmasq-base, git, iproute2, nftables, openssh-client, python3-venv, sudo]
guard_user: {name: airlock-workspace, home: /nonexistent, shell: /usr/sbin/nologin}
guard_files:
  /etc/systemd/system/airlock-control@.socket: "{{ lookup('ansible.builtin.template', 'control.socket.j2') }}"
  /etc/systemd/system/airlock-gate@.socket: "{{ lookup('ansible.builtin.template', 'gate.socket.j2') }}"
  /etc/systemd/system/airlock-guard@.service: "{{ lookup('ansible.builtin.template', 'guard.service.j2') }}"
  /etc/systemd/system/airlock-dhcp@.service: "{{ lookup('ansible.builtin.template', 'dhcp.service.j2') }}"
  /etc/systemd/system/airlock-relay@.socket: "{{ lookup('ansible.builtin.template', 'relay.socket.j2') }}"
  /etc/systemd/system/airlock-relay@.service: "{{ lookup('ansible.builtin.template', 'relay.service.j2') }}"
  /etc/systemd/system/airlock-watcher.socket: "{{ lookup('ansible.builtin.template', 'watcher.socket.j2') }}"
  /etc/systemd/system/airlock-watcher@.service: "{{ lookup('ansible.builtin.template', 'watcher.service.j2') }}"
  /etc/systemd/network/00-airlock.network: "{{ lookup('ansible.builtin.template', 'networkd.j2') }}"
  /etc/NetworkManager/conf.d/airlock.conf: "{{ lookup('ansible.builtin.template', 'network-manager.j2') }}"
  /usr/local/share/bash-completion/completions/airlock: "{{ lookup('ansible.builtin.file', 'completion.bash') }}\n"
  /usr/local/share/zsh/site-functions/_airlock: "{{ lookup('ansible.builtin.file', 'completion.zsh') }}\n"
  /etc/fish/completions/airlock.fish: "{{ lookup('ansible.builtin.file', 'completion.fish') }}\n"
