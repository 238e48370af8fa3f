"""From several archives to one."""
