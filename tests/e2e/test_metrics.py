"""/metrics, the alert rules and the dashboard, against the real promtool."""

import json
import re
import subprocess

import pytest
import yaml
from harness import BUILD, ROOT
from test_tenants import tenants

RULES = ROOT / "config/prometheus-alerts.yaml"
DASHBOARD = ROOT / "config/grafana-dashboard.json"


def promtool(*args, stdin=b""):
    done = subprocess.run([BUILD / "tools/promtool", *args], input=stdin, capture_output=True, timeout=120)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_the_metrics_count_runs_and_have_all_that_the_shipped_files_use(serve):
    daemon = serve(sections=tenants(a={}))
    for code in ("true", "true", "false", "rm -rf /"):
        daemon.client("a").run(code, "sh")
    daemon.client("a").open()
    text = daemon.client().call("GET", "/metrics").body
    promtool("check", "metrics", stdin=text)
    samples = dict(line.split(" ") for line in text.decode().splitlines() if line[0] != "#")
    expected = {
        'runs_total{profile="default",status="ok"}': "2",
        'runs_total{profile="default",status="timeout"}': "0",
        'tenant_runs_total{tenant="a"}': "4",
        'alerts_total{alert="nonzero_exit"}': "1",
        'alerts_total{alert="rejected"}': "1",
        'policy_violations_total{rule="remove_root",action="deny"}': "1",
        'run_duration_seconds_bucket{profile="default",le="600.000"}': "3",
        'queue_wait_seconds_count{profile="default"}': "4",
        'queue_depth{profile="default"}': "0",
        'sandboxes{profile="default",state="session"}': "1",
    }
    assert {name: samples[f"sandpool_{name}"] for name in expected} == expected
    assert set(re.findall(r"sandpool_\w+", RULES.read_text() + DASHBOARD.read_text())) <= {
        name.split("{")[0] for name in samples
    }


def test_the_rules_and_the_dashboards_queries_are_valid(tmp_path):
    queries = [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]
    rules = [
        {"record": f"query:{n}", "expr": query.replace("$__rate_interval", "5m")} for n, query in enumerate(queries)
    ]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", RULES, tmp_path / "queries.yaml")


def series(name, before, after):
    """What it gains in a minute: for two hours, and then for half an hour."""
    return {"series": name, "values": f"0+{before}x120 {120 * before + after}+{after}x30"}


def share(status, after):
    counts = [(status, 10, after), ("ok", 90, 100 - after)]
    return [series(f'sandpool_runs_total{{instance="i",status="{name}"}}', *rates) for name, *rates in counts]


def latency(slowest):
    """At first all runs take up to 1 s."""
    buckets = [(bound, 100, 100 if float(bound) >= slowest else 0) for bound in ("1", "1.5", "2.5", "+Inf")]
    count = series('sandpool_run_duration_seconds_count{instance="i"}', 100, 100)
    return [
        count,
        *(series(f'sandpool_run_duration_seconds_bucket{{instance="i",le="{le}"}}', *rates) for le, *rates in buckets),
    ]


@pytest.mark.parametrize(
    ("alert", "below", "above"),
    [
        ("SandpoolErrors", share("error", 19), share("error", 21)),
        ("SandpoolRejections", share("rejected", 19), share("rejected", 21)),
        ("SandpoolSlow", latency(1.5), latency(2.5)),
    ],
)
def test_an_alert_fires_at_twice_its_baseline(tmp_path, alert, below, above):
    (rule,) = (each for each in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if each["alert"] == alert)
    firing = {"exp_labels": rule["labels"] | {"instance": "i"}, "exp_annotations": rule["annotations"]}
    tests = [
        {
            "interval": "1m",
            "input_series": given,
            "alert_rule_test": [{"eval_time": "150m", "alertname": alert, "exp_alerts": alerts}],
        }
        for given, alerts in [(below, []), (above, [firing])]
    ]
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "test.yaml")
