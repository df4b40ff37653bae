# For the mirror's SSH test. Unlike Debian's sshd, this one starts no service when it is installed.
conda_forge openssh openssh
# nss_wrapper gives that sshd an account of its own, so none is made on the machine.
debian openssh-client libnss-wrapper
