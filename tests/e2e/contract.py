"""Holds exchanges with the server against docs/openapi.yaml."""

import re

import yaml
from harness import ROOT

# jsonschema.validate would check the schema itself at every exchange, which test_api.py does once.
from jsonschema import Draft202012Validator as Validator

SPEC = yaml.load((ROOT / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)
OPERATIONS = {
    (method.upper(), path) for path, item in SPEC["paths"].items() for method in item if method != "parameters"
}


def resolved(node):
    """With references filled in, and closed to undocumented fields."""
    if isinstance(node, list):
        return [resolved(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return resolved(SPEC["components"][kind][name])
    closed = {"additionalProperties": False} if node.get("type") == "object" else {}
    return closed | {key: resolved(value) for key, value in node.items()}


PATHS = resolved(SPEC["paths"])


def pattern_of(path):
    """Only under /files does a path have to be there."""
    return re.sub(r"\{\w+\}", "[^/]+", path.replace("/files/{path}", "/files/.+").replace("/{path}", "(/.*)?"))


def check(method, route, body, answer):
    """Gives the operation that the exchange was, or None for one that the file lacks."""
    for operation in OPERATIONS:
        if operation[0] == method and re.fullmatch(pattern_of(operation[1]), route.partition("?")[0]):
            break
    else:
        assert answer.status in (401, 404, 405)
        return None
    described = PATHS[operation[1]][method.lower()]
    response = described["responses"][str(answer.status) if answer.status < 400 else "default"]
    content = response["content"][answer.headers["Content-Type"]] if answer.status not in (101, 204) else {}
    if "schema" in content:
        Validator(content["schema"]).validate(answer.json())
    if answer.status < 400 and isinstance(body, dict):
        Validator(described["requestBody"]["content"]["application/json"]["schema"]).validate(body)
    return operation
