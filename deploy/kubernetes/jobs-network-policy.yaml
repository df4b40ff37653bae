# A job may reach the cluster's DNS and the bot, and nothing may reach it. For a slice of several VMs
# the bot adds a policy that lets those pods, and no others, reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns-and-the-bot
  namespace: pullwright-jobs
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchExpressions:
              - {key: k8s-app, operator: In, values: [kube-dns, node-local-dns]}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # If the bot runs outside the cluster, put its address here as an ipBlock.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: pullwright}
          podSelector:
            matchLabels: {app.kubernetes.io/name: pullwright}
---
# The network profile `internet`: HTTPS to public addresses. It does nothing until the server file
# defines a profile of that name. Write one such policy for each profile.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: profile-internet
  namespace: pullwright-jobs
spec:
  podSelector:
    matchLabels: {pullwright/network: internet}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - {port: 443, protocol: TCP}
---
# The network profile `packages`: a package index or proxy in the namespace `packages`, and nothing else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: profile-packages
  namespace: pullwright-jobs
spec:
  podSelector:
    matchLabels: {pullwright/network: packages}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: packages}
          podSelector:
            matchLabels: {app.kubernetes.io/name: package-index}
