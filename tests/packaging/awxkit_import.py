"""Runs awxkit's own importer on the given files against a stand-in API, and prints what that then holds.

For the packaging venv. The stand-in opens no socket, and takes only the fields that awxkit's source names.
"""

import inspect
import io
import json
import re
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import requests
import yaml
from awxkit import api, yaml_file
from awxkit.api.pages.api import EXPORTABLE_RESOURCES

ROOT = "/api/v2/"
INVENTORIES = f"{ROOT}inventories/"
RESOURCES = (*EXPORTABLE_RESOURCES, "system_job_templates")
LINKS = {"organization", "project", "inventory", "credential_type", "workflow_job_template", "unified_job_template"}
PAGES = {
    "credential_type": api.CredentialType,
    "job_template": api.JobTemplate,
    "workflow_job_template": api.WorkflowJobTemplate,
    "workflow_job_template_node": api.WorkflowJobTemplateNode,
}
RELATED = {
    "job_template": ("credentials", "survey_spec"),
    "workflow_job_template": ("workflow_nodes", "survey_spec"),
    "workflow_job_template_node": ("success_nodes", "create_approval_template"),
}


def fields(kind):
    names = re.findall(r"\w+", inspect.getsource(PAGES[kind].payload))
    return {name: {"type": "id" if name in LINKS else "string"} for name in names}


class StandIn(requests.adapters.BaseAdapter):
    def __init__(self):
        self.objects = {}  # by id

    def save(self, of_type, values, number=None):
        number = number or len(self.objects) + 1
        url = f"{INVENTORIES}{number}/" if of_type == "inventory" else f"{ROOT}{of_type}s/{number}/"
        stored = self.objects.setdefault(number, {"id": number, "type": of_type, "url": url, "posted": {}})
        stored |= values
        stored["related"] = {name: f"{url}{name}/" for name in RELATED.get(of_type, ())}
        if of_type == "job_template":  # it belongs where its project does
            stored["organization"] = self.objects[stored["project"]]["organization"]
        stored["related"] |= {name: self.objects[stored[name]]["url"] for name in LINKS if stored.get(name)}
        return stored

    def send(self, request, **_):
        response = requests.Response()
        response.status_code, answer = self.answer(request.method, request.url, request.body)
        response.request, response.raw = request, io.BytesIO(json.dumps(answer).encode())
        response.headers["Allow"] = "GET, POST"
        return response

    def answer(self, method, url, content):
        address = urlsplit(url)
        path = address.path.removeprefix(ROOT).strip("/").split("/")
        body = json.loads(content) if content else dict(parse_qsl(address.query))
        kind = "workflow_job_template_node" if path[-1] == "workflow_nodes" else path[0].replace("ies", "ys")[:-1]
        owner = self.objects[int(path[1])] if path[1:] else None
        match method, path:
            case "GET", [""]:
                return 200, {name: f"{ROOT}{name}/" for name in RESOURCES} | {"inventory": INVENTORIES}
            case "OPTIONS", _:
                return 200, {"actions": {"POST": fields(kind) if kind in PAGES else {}}}
            case "GET", [_] | [_, _, "workflow_nodes"]:
                found = [o for o in self.objects.values() if o["type"] == kind and body.items() <= o.items()]
                return 200, {"results": found}
            case "GET", [_, _, relation]:
                return 200, {"results": [self.objects[each["id"]] for each in owner["posted"].get(relation, ())]}
            case "GET" | "PUT", [_, _]:
                return 200, self.save(kind, body, owner["id"])
            case "POST", [_] | [_, _, "workflow_nodes"]:
                return 201, self.save(kind, body | ({"workflow_job_template": owner["id"]} if owner else {}))
            case "POST", [_, _, relation]:
                owner["posted"].setdefault(relation, []).append(body)
                return (204 if "id" in body else 200), {}
        raise ValueError(f"{method} {path}")


def main(types, templates):
    server = StandIn()
    connection = api.Connection("http://awx.invalid")
    connection.session.mount("http://", server)
    v2 = api.ApiV2(connection, endpoint=ROOT).get()

    def load(file):
        with Path(file).open() as stream:
            v2.import_assets(yaml.load(stream, Loader=yaml_file.Loader))
        assert not getattr(v2, "_has_error", False)

    load(types)
    # What docs/guides/awx-fleet.md has a person make between the two imports.
    (keys,) = server.objects
    owned = {"organization": server.save("organization", {"name": "Default"})["id"]}
    machine = server.save("credential_type", {"name": "Machine", "kind": "ssh"})["id"]
    server.save("project", {"name": "Airlock", **owned})
    server.save("inventory", {"name": "Airlock", **owned})
    server.save("credential", {"name": "Airlock hosts", "credential_type": machine, **owned})
    server.save("credential", {"name": "Airlock model keys", "credential_type": keys, **owned})
    load(templates)
    load(templates)  # again, as after an upgrade
    print(json.dumps(list(server.objects.values())))


if __name__ == "__main__":
    main(*sys.argv[1:])
