"""Write Grafana's alert rules from Prometheus's, so that the two cannot disagree: python deploy/grafana/build_rules.py

The copies are paused, because Prometheus raises the same alerts. The one live rule reports what Prometheus cannot:
that it is gone itself.
"""

from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).parent
SOURCE = HERE.parent / "prometheus" / "rules" / "monitors.yml"
TARGET = HERE / "provisioning" / "alerting" / "rules.yml"
PROMETHEUS_URL = "http://localhost:9090"

PROMETHEUS_DOWN = {
    "alert": "DriftwatchPrometheusDown",
    "expr": "vector(1) < 0",  # Never true: the rule fires when the query itself fails.
    "for": "2m",
    "labels": {"severity": "critical"},
    "annotations": {
        "summary": "Grafana cannot query Prometheus, so drift would pass unreported",
        "runbook_url": "{{ $externalURL }}/user/runbook.md#driftwatchprometheusdown",
    },
}


def convert(rule: dict[str, Any], *, paused: bool) -> dict[str, Any]:
    # Prometheus fires on every series that a query returns, and Grafana on those above a threshold.
    query = {"refId": "A", "instant": True, "expr": f"({' '.join(rule['expr'].split())}) * 0 + 1"}
    threshold = {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [{"evaluator": {"type": "gt", "params": [0]}}],
    }
    return {
        "uid": rule["alert"].lower(),
        "title": rule["alert"],
        "isPaused": paused,
        "condition": "B",
        "data": [
            {"refId": "A", "datasourceUid": "prometheus", "relativeTimeRange": {"from": 600, "to": 0}, "model": query},
            {"refId": "B", "datasourceUid": "__expr__", "model": threshold},
        ],
        "for": rule.get("for", "0s"),
        "noDataState": "OK",
        "execErrState": "KeepLast" if paused else "Alerting",
        "labels": rule["labels"],
        # Descriptions and the console's links stay behind: they run queries from their templates, which Grafana cannot.
        "annotations": {
            "summary": rule["annotations"]["summary"],
            "runbook_url": rule["annotations"]["runbook_url"].replace("{{ $externalURL }}", PROMETHEUS_URL),
        },
        # Grafana sends no end time, so Alertmanager resolves an alert that it has not heard of for five minutes.
        "notification_settings": {"receiver": "driftwatch", "group_interval": "30s", "repeat_interval": "1m"},
    }


def render() -> str:
    originals = [rule for group in yaml.safe_load(SOURCE.read_text())["groups"] for rule in group["rules"]]
    rules = [convert(PROMETHEUS_DOWN, paused=False), *(convert(rule, paused=True) for rule in originals)]
    group = {"orgId": 1, "name": "driftwatch", "folder": "driftwatch", "interval": "10s", "rules": rules}
    body = yaml.safe_dump({"apiVersion": 1, "groups": [group]}, sort_keys=False, width=120)
    return f"# Written by deploy/grafana/build_rules.py.\n{body}"


if __name__ == "__main__":
    TARGET.write_text(render())
