import ipaddress
import json
import os
import shutil
import subprocess
import sys

import offline_session
import pytest


def test_defaults_bind_and_connect_to_loopback_only(tmp_path):
    unshare = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*unshare, "true"]):
        pytest.skip("needs a Linux network namespace")
    # Nothing but the product's own defaults may keep Ray and MLflow quiet.
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    output = subprocess.check_output(
        [*unshare, sys.executable, offline_session.__file__, tmp_path], env=bare
    )

    seen = json.loads(output)
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in seen["bound"]]
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []
    assert seen["control"] > 0
    assert seen["attempts"] == 0
    assert seen["left_running"] == seen["left_in_home"] == []
