# kubectl apply -k deploy/kubernetes, once the Secret exists: see docs/operating/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - bot.yaml
  - jobs-rbac.yaml
  - jobs-network-policy.yaml
images:
  - name: pullwright
    newName: registry.example/pullwright
    newTag: 0.1.0
# Its name carries a hash of its files, so a change to one of them replaces the pods.
configMapGenerator:
  - name: pullwright-server
    namespace: pullwright
    files:
      - server.yaml
