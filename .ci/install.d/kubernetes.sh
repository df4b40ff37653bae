# A real control plane. No container runtime: the tests play the kubelet.
conda_forge kubernetes kubernetes-server=1.34.3 etcd
