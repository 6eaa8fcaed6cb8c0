# The Pod of each job. For `worker = "rust"` in a plan, add a copy named withy-worker-rust with that toolchain's image.
apiVersion: v1
kind: PodTemplate
metadata: { name: withy-worker, namespace: withy-workers }
template:
  spec:
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: 60
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      fsGroup: 10001
      seccompProfile: { type: RuntimeDefault }
    containers:
      - name: worker
        image: withy
        command: [withy, serve, worker]
        env:
          - { name: WITHY_SERVER, value: "http://coordinator.withy.svc:7420" }
          - { name: WITHY_INSECURE, value: "1" }
        resources:
          requests: { cpu: 500m, memory: 1Gi }
          limits: { cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi }
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: { drop: [ALL] }
        volumeMounts:
          - { name: work, mountPath: /var/lib/withy }
    volumes:
      - { name: work, emptyDir: {} }
