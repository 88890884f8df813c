"""What is asked of the live hub. Every answer is cached, so a later run or another store pays for none twice."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from storehouse.errors import InputError
from storehouse.files import cache_folder, replacing
from storehouse.hashing import content_key
from storehouse.records import Publication, Skip
from storehouse.sources.ase_json import frame_of_json
from storehouse.sources.hub import HubFile, Reaction, Term, finite, publication_from, reaction_from
from storehouse.sources.hub_client import HubClient
from storehouse.sources.packing import reading

Node = dict[str, Any]
PAGE = 200  # rows, the most that the hub gives
# The hub drops reactions that lack a selected relation, so a listing selects none. It also wants scalars first.
_REACTION = (
    "id chemicalComposition surfaceComposition facet sites reactants products reactionEnergy activationEnergy "
    "dftCode dftFunctional pubId"
)
_SYSTEMS = "id reactionSystems { name aseId energyCorrection systems { energy Trajdata } }"
_PUBLICATION = "title authors journal volume pages year doi"


def _query(root: str, arguments: dict[str, Any], fields: str) -> str:
    # JSON's strings and numbers are also GraphQL's.
    listed = ", ".join(f"{name}: {json.dumps(value)}" for name, value in arguments.items() if value is not None)
    return (
        f"{{ {root}({listed}) {{ totalCount pageInfo {{ hasNextPage endCursor }} edges {{ node {{ {fields} }} }} }} }}"
    )


def _nodes(data: dict[str, Any]) -> list[Node]:
    return [edge["node"] for edge in data["edges"] if edge and edge.get("node")]


def hub_id(node: Node) -> int:
    with reading("an id from the hub", "Reaction:N in base64"):
        return int(base64.b64decode(node["id"]).partition(b":")[2])


class HubCache:
    def __init__(self, client: HubClient, publication: str) -> None:
        self.client, self.publication = client, publication
        self.folder = cache_folder() / "hub" / content_key(client.url, publication)[:16]

    def load(self, path: Path) -> Any:
        with reading(path, "a cached answer; delete it"):
            return json.loads(path.read_bytes())

    def save(self, path: Path, content: Any) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(content))

    def _once(self, name: str, root: str, arguments: dict[str, Any], fields: str) -> Node:
        if not (path := self.folder / f"{name}.json").exists():
            data = self.client.ask(_query(root, arguments | {"first": 1}, fields), root)
            self.save(path, next(iter(_nodes(data)), {}))
        return self.load(path)

    def citation(self) -> Publication:
        fields = self._once("publication", "publications", {"pubId": self.publication}, _PUBLICATION)
        with reading("the hub's answer", "a publication"):
            return publication_from(self.publication, fields)

    def has_systems(self, number: int) -> bool:
        return (self.folder / f"reaction-{number}.json").exists()

    def add_with_systems(self, hub: HubFile, node: Node) -> Reaction | None:
        """A page with geometry holds one reaction. None if the hub has no structures for it."""
        number, links = hub_id(node), []
        found = self._once(f"reaction-{number}", "reactions", {"pubId": self.publication, "id": number}, _SYSTEMS)
        if found and hub_id(found) != number:
            raise InputError(f"the hub answered with reaction {hub_id(found)} when asked for {number}")
        for link in filter(None, found.get("reactionSystems") or []):
            try:
                with reading("it", "a structure"):
                    system, correction = link["systems"], finite(link["energyCorrection"] or 0)
                    if link["aseId"] not in hub.systems:
                        frame = frame_of_json(system["Trajdata"], system["energy"] and finite(system["energy"]))
                        hub.systems[link["aseId"]] = replace(frame, info=json.dumps({"ase_id": link["aseId"]}))
                    links.append(Term(link["name"], 0.0, link["aseId"], correction))
            except InputError as error:
                hub.skipped.append(Skip(f"the hub's reaction {number}, {link.get('name')}", str(error)))
        if links:
            hub.reactions.append(reaction_of(node, links))
        return hub.reactions[-1] if links else None


def reaction_of(node: Node, links: list[Term]) -> Reaction:
    fields = {re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name): value for name, value in node.items()}
    with reading("it", "a reaction"):
        return reaction_from(str(hub_id(node)), fields, links)


class Listing:
    """The reactions that match some filters, as far as they have been fetched."""

    def __init__(self, cache: HubCache, filters: dict[str, str]) -> None:
        self.cache, self.filters = cache, filters
        self.folder = cache.folder / f"listing-{content_key(filters)[:16]}"
        self.nodes: dict[int, Node] = {}
        self.total: int | None = None
        self.resume_after: int | None = None
        self.pages = 0
        for path in sorted(self.folder.glob("*.json")):
            self._take(cache.load(path))

    def _take(self, page: dict[str, Any]) -> None:
        self.nodes |= {hub_id(node): node for node in page["nodes"]}
        self.total, self.resume_after, self.pages = page["total"], page["resume_after"], self.pages + 1

    @property
    def missing(self) -> int | None:
        """None before the first page."""
        return None if self.total is None else max(self.total - len(self.nodes), 0)

    def fetch(self) -> Iterator[None]:
        """A step per request. The hub's `hasNextPage` can stay true for ever, so only new ids count as progress."""
        arguments: dict[str, Any] = {"pubId": self.cache.publication, **self.filters, "order": "id", "first": PAGE}
        # A cursor is an offset, which a change to the hub shifts; between runs, an id is safer.
        is_resumed = self.resume_after is not None
        arguments |= {"id": self.resume_after, "op": "gt"} if is_resumed else {}
        seen, cursor = set[int](), None
        while self.missing != 0:
            data = self.cache.client.ask(_query("reactions", arguments | {"after": cursor}, _REACTION), "reactions")
            nodes = [node for node in _nodes(data) if node.get("id")]
            numbers, following = set(map(hub_id, nodes)), (data.get("pageInfo") or {}).get("endCursor")
            if not isinstance(data.get("totalCount"), int):
                raise InputError("the hub did not say how many reactions there are")
            is_stuck = numbers <= seen or following in (None, cursor) or not data["pageInfo"].get("hasNextPage")
            seen, cursor = seen | numbers, following
            total = self.total if is_resumed else data["totalCount"]
            page = {"total": total, "nodes": nodes, "resume_after": None if is_stuck else max(seen)}
            if total:  # a publication that is not there yet may be later
                self.cache.save(self.folder / f"{self.pages:06}.json", page)
            self._take(page)
            yield
            if is_stuck:
                return
