# Workers reach the coordinator, the gateway and the cluster's DNS. Nothing reaches them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: workers, namespace: withy-workers }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: withy } }
          podSelector: { matchLabels: { app.kubernetes.io/name: withy } }
      ports: [{ port: 7420 }, { port: 7421 }]
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: gateway, namespace: withy }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/component: gateway } }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: withy-workers } }
      ports: [{ port: 7421 }]
