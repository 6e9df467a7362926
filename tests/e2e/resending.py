"""Schemathesis's hooks: its requests go to a second daemon too, since making them is most of the cost."""

import os
import re
from pathlib import Path

import requests
import schemathesis

SESSION = requests.Session()
SESSION.trust_env = False
REFUSALS = set()


@schemathesis.hook
def before_load_schema(context, schema):
    """One reader takes both YAML and JSON, so each body is made once."""
    for operations in schema["paths"].values():
        for operation in operations.values():
            operation.get("requestBody", {}).get("content", {}).pop("application/yaml", None)


@schemathesis.check
def nor_on_the_other(context, response, case):
    # Thousands of plans are refused in the same words, before any database is asked.
    if (case.operation.label, response.status_code) == ("POST /v1/runs", 422):
        if response.text in REFUSALS:
            return
        REFUSALS.add(response.text)
    request = response.request.copy()
    request.url = re.sub(r"^http://[^/]+", os.environ["OTHER_URL"], request.url)
    reply = SESSION.send(request, allow_redirects=False, timeout=200)
    with Path("resent").open("a") as log:
        print(request.method, request.url, reply.status_code, file=log)
    assert reply.status_code < 500, reply.text
