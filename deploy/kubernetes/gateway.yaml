apiVersion: v1
kind: Service
metadata: { name: gateway, namespace: withy }
spec:
  selector: { app.kubernetes.io/component: gateway }
  ports: [{ name: http, port: 7421 }]
---
# One replica, so that all agents share its back-off from a provider.
apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway, namespace: withy }
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: withy, app.kubernetes.io/component: gateway }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: withy
          args: [serve, gateway, --listen=0.0.0.0:7421, --config=/etc/withy]
          envFrom:
            - secretRef: { name: withy-keys }
          env:
            - { name: WITHY_SERVER, value: "http://coordinator.withy.svc:7420" }
            - { name: WITHY_INSECURE, value: "1" }
            - name: WITHY_TOKEN
              valueFrom: { secretKeyRef: { name: withy-tokens, key: gateway } }
          ports: [{ name: http, containerPort: 7421 }]
          readinessProbe:
            tcpSocket: { port: http }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: config, mountPath: /etc/withy, readOnly: true }
      volumes:
        - { name: config, configMap: { name: withy-config } }
