---
argument_specs:
  main:
    short_description: Install Lima and QEMU, and make images known to them
    description:
      - Installs QEMU from the distribution, and Lima from a release archive unless limactl 2.0 or later is there.
    author: The Airlock maintainers
    examples: |
      - name: Install Lima from the archive that the inventory names
        ansible.builtin.import_role:
          name: airlock.sandbox.lima
    options:
      lima_archive:
        description: The URL of a release archive of Lima, or its path on the host. It is unpacked in C(/usr/local).
        type: str
        default: ""
      lima_archive_sha256:
        description: That archive's SHA-256.
        type: str
        default: ""
      lima_images:
        description: The disk images that Lima sandboxes can name. Each needs cloud-init.
        type: list
        elements: dict
        default: []
        required_together: [[url, checksum]]
        required_by: {initrd: [kernel], cmdline: [kernel]}
        options:
          alias:
            description: The name for a sandbox's C(image).
            type: str
            required: true
          file:
            description: The path on the host of the disk, in the qcow2 or raw format.
            type: path
            required: true
          url:
            description: Where to download that file from.
            type: str
          checksum:
            description: The download's checksum, as C(sha256:HEX) or C(sha512:HEX).
            type: str
          kernel:
            description: The path on the host of a kernel, for a disk with no boot loader.
            type: path
          initrd:
            description: The path on the host of that kernel's initrd.
            type: path
          cmdline:
            description: That kernel's command line.
            type: str
