# docs/kubernetes.md says how to use this. The Secret `sandpool-token` is yours to make.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandpool
resources:
  - namespace.yaml
  - rbac.yaml
  - daemon.yaml
  - rotate.yaml
configMapGenerator:
  - name: sandpool
    files: [sandpool.yaml]
images:
  # Where you pushed the image of `make daemon-image`. Give each build a tag of its own.
  - {name: sandpool-daemon, newName: registry.example.com/sandpool-daemon, newTag: "1"}
