# What the bot may do in the namespace where jobs run. It assumes that the bot itself runs in the
# namespace `pullwright`, as the service account `pullwright`.
apiVersion: v1
kind: Namespace
metadata:
  name: pullwright-jobs
  labels:
    # A pool with `user: 0` needs `baseline` here.
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pullwright
  namespace: pullwright-jobs
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # A Job owns these, so they go when it does.
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  # To say why Kueue holds a Job back.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pullwright
  namespace: pullwright-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pullwright
subjects:
  - kind: ServiceAccount
    name: pullwright
    namespace: pullwright
