apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: withy-cache, namespace: withy-workers }
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 200Gi }
