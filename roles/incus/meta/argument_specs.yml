---
argument_specs:
  main:
    short_description: Install Incus, with Airlock's project and storage pool
    description:
      - First refuses a host that lacks AppArmor, room, or KVM for virtual machines, or has Ubuntu's restriction on user
        namespaces.
      - Installs Incus from the distribution, unless it is there already. Debian 12 gets it from backports.
      - Creates no network, and leaves the host's firewall alone.
    author: The Airlock maintainers
    examples: |
      - name: Install Incus, with a smaller pool
        ansible.builtin.import_role:
          name: airlock.sandbox.incus
        vars:
          incus_pool_size: 50GiB
    options:
      incus_pool_driver:
        description: The driver of the pool C(airlock), if it has to be created. V(dir) enforces no disk size.
        type: str
        default: btrfs
        choices: [btrfs, zfs, lvm, dir]
      incus_pool_source:
        description: A block device, folder or dataset for the pool. Empty means a sparse file.
        type: str
        default: ""
      incus_pool_size:
        description: The size of that file. Empty means four fifths of the disk's free space, and at most 100GiB.
        type: str
        default: ""
      incus_idmap:
        description: The first id and the count that root may map into guests, if it has no range yet.
        type: str
        default: "1000000:1000000000"
      incus_images:
        description: Unified image tarballs on the host, to import.
        type: list
        elements: dict
        default: []
        options:
          alias:
            description: The name for a sandbox's C(image).
            type: str
            required: true
          file:
            description: The tarball's path on the host.
            type: path
            required: true
      incus_virtual_machines:
        description: Whether to install QEMU and its firmware too, for sandboxes of the type C(virtual-machine).
        type: bool
        default: false
      incus_require_apparmor:
        description: Whether a host without AppArmor is refused. If not, C(airlock doctor) only warns of it.
        type: bool
        default: true
