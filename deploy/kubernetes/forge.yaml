apiVersion: v1
kind: Service
metadata: { name: forge, namespace: withy }
spec:
  selector: { app.kubernetes.io/component: forge }
  ports: [{ name: webhooks, port: 7423 }]
---
# One replica, or two would answer each comment. It starts once the Secret withy-forge is there.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: forge, namespace: withy }
spec:
  replicas: 1
  serviceName: forge
  selector:
    matchLabels: { app.kubernetes.io/component: forge }
  template:
    metadata:
      labels: { app.kubernetes.io/name: withy, app.kubernetes.io/component: forge }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: forge
          image: withy
          args: [serve, forge, --listen=0.0.0.0:7423, --config=/etc/withy]
          envFrom:
            - secretRef: { name: withy-forge }
          env:
            - { name: WITHY_SERVER, value: "http://coordinator.withy.svc:7420" }
            - { name: WITHY_INSECURE, value: "1" }
          ports: [{ name: webhooks, containerPort: 7423 }]
          readinessProbe:
            tcpSocket: { port: webhooks }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: clones, mountPath: /var/lib/withy }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /etc/withy, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: withy-config } }
  volumeClaimTemplates:
    - metadata: { name: clones }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 20Gi } }
