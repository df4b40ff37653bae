# A loopback sshd for the mirror's SSH test. This build starts no service, unlike Debian's.
conda_forge openssh openssh
