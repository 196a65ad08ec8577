# A roomier profile in which `pip install` works, into the session's own home folder. Copy it into your config, and
# ask for it with `--profile pip`. Code that can reach PyPI can run any package there, and can send data out.
profiles:
  pip:
    extends: default
    egress: [pypi.org, files.pythonhosted.org]
    limits:
      timeout: 5m
      memory: 3g
      cpus: 2
      pids: 256
      workspace: 512m
      tmp: 1536m # holds the packages, and their downloads for a moment
    env: {PIP_NO_CACHE_DIR: "1", PIP_DISABLE_PIP_VERSION_CHECK: "1", PIP_NO_INPUT: "1"}
    pool: {min: 0}
