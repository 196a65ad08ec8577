engine:
  backend: kubernetes
  kubernetes:
    # Where you pushed the image of `make image`.
    image: registry.example.com/sandpool-executor:latest
    peers: app.kubernetes.io/name=sandpool
server:
  listen: 0.0.0.0:8750
  state_dir: /var/lib/sandpool
# A pod's files end with it, so the records go to its log. Whoever reads that log would see the code too.
audit: {path: none, stdout: true, code: hash}
profiles:
  default:
    # The CronJob rotates. The age is for a night on which that failed.
    rotation: {schedule: none, max_age: 36h}
