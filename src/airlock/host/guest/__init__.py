"""All that Airlock does inside a guest. Nothing here is a security control: the guest's root can undo any of it."""
