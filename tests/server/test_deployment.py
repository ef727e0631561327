"""The files in deploy/, each with its own tool."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import yaml
from websockets import InvalidStatus

from deployment import haproxy
from helpers import ROOT, require
from serving import send, told, wait_until

DEPLOY = ROOT / "deploy"
SECOND = np.zeros(16_000, np.float32)


def check(program, *words, **environment):
    result = subprocess.run(
        [require(program), *words], capture_output=True, text=True, env=os.environ | environment
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_haproxy_fills_both_workers_and_only_then_is_a_call_refused(workers, postgresql):
    store = postgresql.new_database()
    both = [workers.start(store, limits={"calls": calls}) for calls in (1, 5)]
    with haproxy(*both) as front, ExitStack() as stack:
        for number in range(6):
            send(call := stack.enter_context(front.call(str(number))), SECOND)
            told(call, "verdict")
        for name in ("at once", "once both are known to be full"):
            with pytest.raises(InvalidStatus, match="503"):
                front.call(name).__enter__()
            assert front.get(f"/calls/{name.replace(' ', '%20')}?wait=50")["state"] == "refused"
        assert len(front.sources("state=live")) == 6 and len(front.sources("state=refused")) == 2
        assert front.ask("/healthz") == (503, "full\n")
        stack.close()
        wait_until(lambda: not front.sources("state=live"))
        both[1].stop()
        assert front.play("after a stop", SECOND)[-1]["type"] == "summary"


def test_the_systemd_unit(tmp_path):
    text = (DEPLOY / "streamguard.service").read_text()
    assert "\nExecStart=/opt/streamguard/bin/streamguard serve " in text
    unit = tmp_path / "streamguard.service"
    unit.write_text(text.replace("/opt/streamguard/bin/streamguard", sys.executable))
    assert unit.name not in check("systemd-analyze", "verify", "--man=no", unit).stderr


def test_the_compose_file():
    secrets = dict.fromkeys(("STREAMGUARD_TOKEN", "POSTGRES_PASSWORD"), "secret")
    resolved = check("docker-compose", "-f", DEPLOY / "compose.yaml", "config", **secrets)
    services = yaml.safe_load(resolved.stdout)["services"]
    assert services.keys() == {"postgres", "worker1", "worker2", "haproxy"}
    assert services["worker1"] == services["worker2"]


def test_the_alert_rules_fire():
    check("promtool", "test", "rules", ROOT / "tests/server/alert_rules.yaml")


def test_the_dashboard_and_the_rules_ask_for_metrics_that_exist(server, tmp_path):
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"q{n}", "expr": q.replace("$__rate_interval", "1m")}
        for n, q in enumerate(queries)
    ]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    check("promtool", "check", "rules", tmp_path / "rules", DEPLOY / "alerts.yaml")
    used = set(
        re.findall(r"streamguard_\w+", " ".join([*queries, (DEPLOY / "alerts.yaml").read_text()]))
    )
    served = set(re.findall(r"streamguard_\w+", server.get("/metrics")))
    assert len(used) > 10 and used <= served
