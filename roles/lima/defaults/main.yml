---
lima_archive: ""
lima_archive_sha256: ""
lima_images: []
