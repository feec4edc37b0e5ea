---
sandbox_instances: []
sandbox_templates: []
sandbox_image_max_age: 7d
sandbox_profile_path: []
sandbox_required_profiles: []
sandbox_registries: {}
sandbox_publish_address: 127.0.0.1
sandbox_recreate: []
