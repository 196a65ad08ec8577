apiVersion: v1
kind: Namespace
metadata:
  name: sandpool
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# It does not select the daemons or the scouts: a scout must get through where a sandbox does not.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandboxes-deny-all
spec:
  podSelector:
    matchLabels: {sandpool.role: sandbox}
  policyTypes: [Ingress, Egress]
---
# Room for two daemons of 32 default sandboxes each, a third during a rollout, and their scouts.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandpool
spec:
  hard:
    pods: "110"
    requests.cpu: "8"
    requests.memory: 16Gi
    limits.memory: 56Gi
