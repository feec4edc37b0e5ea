"""Running a command on a terminal that can outlive the user's. It knows nothing of sandboxes."""
