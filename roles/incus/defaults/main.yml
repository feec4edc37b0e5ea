---
incus_pool_driver: btrfs
incus_pool_source: ""
incus_pool_size: ""
incus_idmap: "1000000:1000000000"
incus_images: []
incus_virtual_machines: false
incus_require_apparmor: true
