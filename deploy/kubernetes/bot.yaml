# The bot itself. Its settings are in the Secret `pullwright`, which you create.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pullwright
  namespace: pullwright
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pullwright
  namespace: pullwright
  labels: {app.kubernetes.io/name: pullwright}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: pullwright}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pullwright}
    spec:
      serviceAccountName: pullwright
      # They would put variables that start with PULLWRIGHT_ in the environment.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pullwright}
      containers:
        - name: pullwright
          image: pullwright
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: pullwright}
          env:
            - {name: PULLWRIGHT_THROWAWAY_DISK, value: "1"}
          # The first start after an upgrade migrates the database before it listens.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # A restart would not mend the database, so only readiness asks it.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 9
            failureThreshold: 2
          # GitHub never sends a webhook twice, so the pod listens until the Service has let go of it.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          # The limit leaves room for git, which takes more than the server.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/pullwright}
            - {name: tmp, mountPath: /tmp}
            - {name: server, mountPath: /etc/pullwright, readOnly: true}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 20Gi}
        - name: tmp
          emptyDir: {sizeLimit: 2Gi}
        - name: server
          configMap: {name: pullwright-server}
---
apiVersion: v1
kind: Service
metadata:
  name: pullwright
  namespace: pullwright
  labels: {app.kubernetes.io/name: pullwright}
spec:
  selector: {app.kubernetes.io/name: pullwright}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pullwright
  namespace: pullwright
spec:
  maxUnavailable: 1
  # With the database down no pod is ready, and that must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pullwright}
