"""A loopback stand-in for Catalysis-Hub's GraphQL service, with the quirks that its source and its clients show."""

import base64
import io
import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ase.io

KEY = "a-key-made-up-for-tests"
SCALARS = {
    "reactions": "id chemicalComposition surfaceComposition facet dftCode dftFunctional username pubId Equation "
    "reactionEnergy activationEnergy sites coverages reactants products",
    "reactionSystems": "id name aseId energyCorrection",
    "systems": "id uniqueId energy Formula Trajdata InputFile Cifdata positions cell forces constraints",
    "publications": "id pubId title authors journal volume number pages publisher doi year tags",
}


class UnknownField(Exception):
    pass


class ResolverFailure(Exception):
    pass


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def trajdata(atoms):
    ase.io.write(text := io.StringIO(), atoms, format="json")
    return text.getvalue()


def selection(tokens):
    """`a b { c }` as {"a": None, "b": {"c": None}}."""
    fields = {}
    for token in tokens:
        if token == "}":
            break
        fields[list(fields)[-1] if token == "{" else token] = selection(tokens) if token == "{" else None
    return fields


def matches(row, name, value, op):
    if name == "id":
        return {"eq": row["id"] == value, "gt": row["id"] > value}[op]
    if name in ("products", "reactants") and not value.startswith("~"):
        return bool({value, f"{value}gas", f"{value}star"} & json.loads(row[name]).keys())
    return value[1:].lower() in row[name].lower() if value.startswith("~") else row[name] == value


class Hub:
    def __init__(self):
        self.tables = {"reactions": [], "publications": []}
        self.requests = []  # the time, headers and query of each
        self.faults = []  # for the next requests: None, a status, a status and its location, or a word
        self.page, self.overlap, self.never_ends, self.hidden = 200, 0, False, set()
        self.per_day = 500

    def answer(self, query):
        root, listed, fields = re.fullmatch(r"\s*\{\s*(\w+)\((.*?)\)\s*\{(.*)\}\s*\}\s*", query, re.DOTALL).groups()
        arguments = {name: json.loads(value) for name, value in re.findall(r'(\w+): ("(?:\\.|[^"])*"|\d+)', listed)}
        wanted, errors = selection(iter(re.findall(r"\.\.\.|\w+|[{}]", fields))), []
        node, op = wanted["edges"]["node"], arguments.pop("op", "eq")
        first, after, order = arguments.pop("first"), arguments.pop("after", ""), arguments.pop("order", None)
        if unknown := arguments.keys() - set(SCALARS[root].split()):
            raise UnknownField(unknown.pop())
        if "cursor" in wanted["edges"]:
            raise ResolverFailure("cursor")
        found = [row for row in self.tables[root] if all(matches(row, *item, op) for item in arguments.items())]
        total = len(found)
        found.sort(key=lambda row: row["id"] if order == "id" else hash((row["id"], len(self.requests))))
        found = [row for row in found if row["id"] not in self.hidden]
        if "reactionSystems" in node:  # an inner join, which the count does not see
            found = [row for row in found if row["reactionSystems"]]
        size = 1 if re.search("Trajdata|InputFile|Cifdata", fields) else min(first, self.page)
        start = max(int(base64.b64decode(after).partition(b":")[2]) + 1 - self.overlap, 0) if after else 0
        if self.never_ends and start >= len(found):
            start = max(len(found) - size, 0)
        page = found[start : start + size]
        connection = {
            "totalCount": total,
            "pageInfo": {
                "hasNextPage": self.never_ends or start + size < len(found),
                "endCursor": encoded(f"arrayconnection:{start + len(page) - 1}") if page else None,
            },
            "edges": [{"node": self.resolve(root, row, node, errors)} for row in page],
        }
        return {"data": {root: connection}} | ({"errors": errors} if errors else {})

    def resolve(self, kind, row, fields, errors):
        if isinstance(row, list):
            return [self.resolve(kind, each, fields, errors) for each in row]
        values, is_past_scalars = {}, False
        for name, inner in fields.items():
            if inner:
                values[name], is_past_scalars = self.resolve(name, row[name], inner, errors), True
            elif name not in SCALARS[kind].split():
                raise UnknownField(name)
            elif is_past_scalars:
                raise ResolverFailure(f"{name} follows a nested selection")
            elif name in ("positions", "cell", "forces") or row.get(name) != row.get(name):
                values[name] = errors.append({"message": "cannot be serialised", "path": [kind, name]})
            else:
                values[name] = encoded(f"Reaction:{row['id']}") if name == "id" else row.get(name)
        return values

    def respond(self, headers, query):
        """A status and a body, or None to hang up."""
        self.requests.append((time.time(), headers, query))
        fault = self.faults.pop(0) if self.faults else None
        if headers.get("X-API-Key") != KEY:
            return 401, {"message": f"{headers.get('X-API-Key')} is no key"}
        if len(self.requests) > self.per_day:
            return 403, {}
        try:
            if fault == "resolver":
                raise ResolverFailure(f"the database is away, for {KEY}")
            if fault == "field":
                raise UnknownField("sites")
            if fault == "page":
                return 200, "<html>"
            return (200, self.answer(query)) if fault is None else None if fault == "hang up" else (fault, {})
        except UnknownField as error:
            return 400, {"errors": [{"message": f"Cannot query field {error}", "locations": []}]}
        except ResolverFailure as error:
            return 200, {"errors": [{"message": str(error), "path": ["reactions"]}], "data": {"reactions": None}}

    def kinds_asked(self):
        return Counter(
            "structures" if "Trajdata" in query else re.search(r"\w+", query)[0] for _, _, query in self.requests
        )


@contextmanager
def serving():
    """`hub.files` are served to GET, as the bulk copies are."""
    hub = Hub()
    hub.files, hub.fetches = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.fetches.append((self.path, self.headers))
            self.reply(200 if self.path in hub.files else 404, hub.files.get(self.path, b""))

        def do_POST(self):
            query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
            if answer := hub.respond(self.headers, query):
                status, body = answer
                status, location = status if isinstance(status, tuple) else (status, None)
                self.reply(status, (body if isinstance(body, str) else json.dumps(body)).encode(), location)

        def reply(self, status, body, location=None):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield hub
        finally:
            server.shutdown()
