# The config of the daemon in its container. To apply a change: docker compose exec sandpool sh -c 'kill -HUP 1'
server:
  # The container's own addresses. compose.yaml publishes the port on the host's loopback only.
  listen: 0.0.0.0:8750
  state_dir: /var/lib/sandpool
