# Runs the image of `make daemon-image`. Put SANDPOOL_TOKEN and DOCKER_GID in .env, beside this file.
# Sandboxes are this container's siblings on the host's engine, whose socket is as good as root on the host.
services:
  sandpool:
    image: ${SANDPOOL_DAEMON_IMAGE:-sandpool-daemon:latest}
    # A daemon knows its leftover sandboxes by its host's name, so that must last, and differ between deployments.
    hostname: ${COMPOSE_PROJECT_NAME:-sandpool}
    environment:
      SANDPOOL_TOKEN: ${SANDPOOL_TOKEN:?set it to the output of sandpool token}
    group_add:
      - ${DOCKER_GID:?set it to the number of the group that owns the socket of Docker}
    ports:
      - 127.0.0.1:${SANDPOOL_PORT:-8750}:8750
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ./etc:/etc/sandpool:ro
      - state:/var/lib/sandpool
    read_only: true
    tmpfs:
      - /tmp:size=256m,mode=1777,noexec,nosuid,nodev
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    pids_limit: 2048
    ulimits:
      nofile: 4096
    healthcheck:
      test: [CMD, /usr/local/bin/sandpool, status]
      interval: 30s
    restart: unless-stopped
    # Above server.drain, so that runs can finish.
    stop_grace_period: 90s
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}

volumes:
  state:
