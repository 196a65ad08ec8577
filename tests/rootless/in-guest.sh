# What a job does first, in the guest and as root: it installs the package, and makes the tests readable to all.
# shellcheck shell=bash
[ "$PWD" = /job ] || { echo "this changes the whole host, so only tests/rootless/boot may run it" >&2 && exit 1; }

dpkg --install sandpool.deb >/dev/null
mkdir -p /srv/tests
cp -r pyproject.toml tests build /srv/tests
chmod -R a+rX /srv/tests
cd /srv/tests || exit
export SANDPOOL_TEST_PROGRAM=/usr/bin/sandpool SANDPOOL_TEST_PATIENCE=300 PYTHONPATH=tests/e2e:tests/rootless
