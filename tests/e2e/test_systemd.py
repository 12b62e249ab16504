"""The units of deploy/systemd, under a real systemd in a guest."""

import subprocess

import pytest

import guest
from cluster import REPOSITORY

SCRIPT = """
set -e
export PATH=/usr/local/bin:$PATH INSPAN_HOME=/var/lib/inspan-server
upgrade() {{ for program in {release}/*; do cp $program /new; mv /new /usr/local/bin/${{program##*/}}; done; }}
mkdir -p /usr/local/bin /etc/inspan; upgrade
cp {units}/* /etc/systemd/system; chmod 644 /etc/systemd/system/*
echo inspan:x:900:900::/tmp:/bin/sh >>/etc/passwd; echo inspan:x:900: >>/etc/group
systemctl daemon-reload
systemctl start inspan-server
until inspan status >/dev/null 2>&1; do sleep 1; done
printf 'INSPAN_SERVER=http://127.0.0.1:3000\\nINSPAN_JOIN_TOKEN=%s\\nINSPAN_AGENT_FLAGS=--name a --memory 200MB\\n' \\
  $(inspan node token) >/etc/inspan/agent.env
systemctl start inspan-agent
until inspan status | grep -q idle; do sleep 1; done
cd /tmp
inspan run -d -n job --memory 32MB -- sh -c 'id -un; until [ -e go ]; do sleep 0.2; done; echo survived'
until inspan logs job | grep -q inspan; do sleep 1; done
old=$(pidof inspan-agent)
upgrade
systemctl restart inspan-agent
systemctl stop inspan-agent inspan-server
systemctl start inspan-agent inspan-server
until inspan status 2>/dev/null | grep -q 'a .*running'; do sleep 1; done
[ "$(pidof inspan-agent)" != "$old" ]
touch go
inspan logs -f job
inspan wait job
inspan run --memory 32MB -- dd if=/dev/zero of=/dev/null bs=100M count=1 2>&1 || true
"""


@pytest.mark.heavy
@pytest.mark.as_released
def test_a_job_survives_an_upgrade_of_its_agent_and_server(build, tmp_path):
    kernel, units = build / "tools/vmlinuz", REPOSITORY / "deploy/systemd"
    if lacking := guest.missing(kernel) + [str(path) for path in guest.SYSTEMD if not path.exists()]:
        pytest.skip(f"needs {', '.join(lacking)}")
    programs = [tmp_path / f"inspan{part}" for part in ("", "-server", "-agent", "-supervisor")]
    for program in programs:
        subprocess.run(["strip", "-o", program, build / "bin" / program.name], check=True)
    script = SCRIPT.format(release=tmp_path, units=units)
    output = guest.run_in_guest(kernel, [*programs, *units.iterdir()], script, 1024, systemd=True)
    assert "inspan\nsurvived\n" in output and "out of memory: limit 32MB" in output
