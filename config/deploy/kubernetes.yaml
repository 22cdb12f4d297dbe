# Three gateways before one service. See docs/deploy.md for the image and the Secret that this needs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: spillway
data:
  policy.yaml: |
    upstream: http://my-service:80
    redis: ${REDIS_URL}
    # Keep listening while the Service stops sending connections to a pod that is leaving.
    server: { drainDelay: 5s, drainTimeout: 30s }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spillway
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: spillway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: spillway }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9901" }
    spec:
      automountServiceAccountToken: false
      # Service links would add variables such as REDIS_PORT and SPILLWAY_PORT to the policy's environment.
      enableServiceLinks: false
      # Longer than drainDelay and drainTimeout together.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: spillway }
      containers:
        - name: spillway
          image: spillway:0.2.20
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9901 }
          envFrom:
            - secretRef: { name: spillway }
          volumeMounts:
            # No subPath: a file mounted that way never sees the ConfigMap change.
            - { name: policy, mountPath: /etc/spillway, readOnly: true }
            - { name: state, mountPath: /var/lib/spillway }
          # One process uses about one core. There is no CPU limit, because throttling would read as overload.
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          # The timeouts are long, so that a busy gateway is not taken away just when it is needed.
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: policy
          configMap: { name: spillway }
        # Balances are in Redis. For one gateway without it, put a persistentVolumeClaim here: see docs/deploy.md.
        - name: state
          emptyDir: {}
---
# The admin port is left out: reach it with `kubectl port-forward`.
apiVersion: v1
kind: Service
metadata:
  name: spillway
spec:
  ipFamilyPolicy: PreferDualStack
  selector: { app.kubernetes.io/name: spillway }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spillway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: spillway }
