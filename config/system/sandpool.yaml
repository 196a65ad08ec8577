# The system service's config, and that of every user with no ~/.config/sandpool/sandpool.yaml.
# It needs only the keys that you change: see sandpool.yaml(5). `systemctl reload sandpool` applies them.

server:
  # Holds the audit log and the socket. This is how `sandpool status` and `sandpool rotate` find the service.
  state_dir: /var/lib/sandpool

# profiles:
#   default:
#     rotation:
#       scan: [trivy, image, --exit-code, "1"]
