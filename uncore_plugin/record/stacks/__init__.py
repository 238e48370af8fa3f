"""Call-stack sampling: the kernel's rings, and the processes whose addresses they hold."""
