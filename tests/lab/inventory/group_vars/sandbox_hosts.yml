---
ansible_user: root
ansible_python_interpreter: auto_silent
ansible_ssh_executable: "{{ inventory_dir }}/../ssh"
ansible_ssh_transfer_method: piped

# A lab host is itself a container: no image server, no loop devices, and only a part of the id space.
incus_images:
  - alias: lab/debian
    file: /srv/lab/image.tar
incus_pool_driver: btrfs
incus_pool_source: /srv/pool
incus_idmap: "1000000:100000000"
incus_require_apparmor: false # it has only what the machine's kernel has

guard_boundary:
  public_cidrs: [203.0.113.0/24, "2001:db8:113::/64"]

sandbox_instances:
  - name: demo
    image: lab/debian
    profiles: ["{{ inventory_dir }}/../profiles/demo.yml"]
    guard:
      model_endpoint: {host: api.anthropic.com, methods: [POST], paths: [/v1/messages], credential: model}
      credentials:
        - {name: model, from_env: ANTHROPIC_API_KEY}
    secrets:
      ANTHROPIC_API_KEY: lab-model-key

# There after `lab lima`.
lima_archive: /srv/lima/release/lima.tar
lima_archive_sha256: >-
  {{ lookup('ansible.builtin.pipe', inventory_dir | quote + '/../lab host sha256sum ' + lima_archive + ' || true')[:64] }}
lima_images:
  - alias: lab/debian
    file: /srv/lima/image/disk.img
    kernel: /srv/lima/image/kernel
    initrd: /srv/lima/image/initrd
    # For the emulator's sake. It translates code anew for each address, so without norandmaps for each process.
    cmdline: >-
      root=/dev/vda rw console=ttyS0 quiet mitigations=off no5lvl cryptomgr.notests
      norandmaps init_on_alloc=0 clearcpuid=erms,fsrm,smap
