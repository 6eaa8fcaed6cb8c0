# Whoever can make a Job in a namespace can mount its Secrets, so workers have one apart from the keys.
apiVersion: v1
kind: Namespace
metadata:
  name: withy
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: Namespace
metadata:
  name: withy-workers
  labels: { pod-security.kubernetes.io/enforce: restricted }
