apiVersion: v1
kind: Service
metadata: { name: coordinator, namespace: withy }
spec:
  selector: { app.kubernetes.io/component: coordinator }
  ports: [{ name: grpc, port: 7420, appProtocol: kubernetes.io/h2c }]
---
# One replica: it alone may open the journal.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: coordinator, namespace: withy }
spec:
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: { app.kubernetes.io/component: coordinator }
  template:
    metadata:
      labels: { app.kubernetes.io/name: withy, app.kubernetes.io/component: coordinator }
    spec:
      serviceAccountName: coordinator
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coordinator
          image: withy
          args:
            - serve
            - coordinator
            - --listen=0.0.0.0:7420
            - --gateway-url=http://gateway.withy.svc:7421
            - --config=/etc/withy
            - --first-tokens=/run/withy/tokens
            - --kubernetes=withy-workers
            - --metrics=0.0.0.0:7424
          env:
            # For the probe, and for `kubectl exec`.
            - { name: WITHY_SERVER, value: "http://127.0.0.1:7420" }
            - { name: WITHY_TOKEN_FILE, value: /run/withy/tokens/admin/token }
          ports: [{ name: grpc, containerPort: 7420 }, { name: metrics, containerPort: 7424 }]
          readinessProbe:
            exec: { command: [withy, serve, health] }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: state, mountPath: /var/lib/withy }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /etc/withy, readOnly: true }
            - { name: tokens, mountPath: /run/withy/tokens, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: withy-config } }
        - name: tokens
          projected:
            sources:
              - secret:
                  name: withy-tokens
                  items:
                    - { key: admin, path: admin/token }
                    - { key: gateway, path: gateway/token }
              - secret:
                  name: withy-forge
                  optional: true
                  items: [{ key: WITHY_TOKEN, path: forge/token }]
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 50Gi } }
