"""Add what only the live hub has: sites, facets, ids, and the reactions and structures that have no bulk copy."""

import math
import sys

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.jobs.equations import lone_adsorbate
from storehouse.jobs.hub_loader import HubLoader, add_hub_method
from storehouse.jobs.hub_selection import Selection
from storehouse.jobs.hub_twins import alloy_of, find_twins
from storehouse.jobs.runner import Job
from storehouse.progress import progress_bar
from storehouse.records import Skip, Source
from storehouse.sources import hub_quota
from storehouse.sources.hub import HubFile, Reaction, publication_from
from storehouse.sources.hub_client import HubClient
from storehouse.sources.hub_pages import PAGE, HubCache, Listing, Node, reaction_of
from storehouse.sources.hub_quota import OutOfRequests
from storehouse.store.rows import Values, chunked
from storehouse.store.sources import add_hub_facts, add_publication, add_reactions, add_source, reactions_of
from storehouse.vocabulary import DEFAULT_PUBLICATION
from storehouse.wording import counted

Listed = dict[int, tuple[Node, Reaction]]  # by the hub's id
STRUCTURES_PER_COMMIT = 20  # reactions


def ask_hub(job: Job, client: HubClient, publication: str, selection: Selection, with_structures: bool) -> None:
    """Whatever stops the requests, what has been fetched is stored, and the same command carries on."""
    live = _Live(job, HubCache(client, publication), selection, with_structures)
    for fetch in (live.list_reactions, live.fetch_structures):
        try:
            fetch()
        except (InputError, OutOfRequests) as error:
            job.report.fail(Skip(f"{publication} is not complete", str(error)))
            live.is_stopped = True
        live.store_listed()


class _Live:
    def __init__(self, job: Job, cache: HubCache, selection: Selection, with_structures: bool) -> None:
        self.job, self.cache, self.selection, self.with_structures = job, cache, selection, with_structures
        self.name, self.quota = cache.publication, cache.client.quota
        self.source = Source(content_key(cache.client.url, self.name), cache.client.url, "graphql")
        self.publication = publication_from(self.name, {})
        whole = Listing(cache, {})
        self.listings = [whole] if whole.missing == 0 else [Listing(cache, each) for each in selection.hub_filters]
        self.unstored: Listed = {}
        self.without_structures: Listed = {}
        self.is_stopped = False

    def _state_cost(self, what: str, requests: int) -> None:
        if self.job.progress and requests:
            left, minutes = self.quota.left(), math.ceil(requests * hub_quota.PAUSE / 60)
            rest = ", so it will stop there, and the same command will carry on" if requests > left else ""
            cost = f"{counted(requests, 'requests')} to the hub and about {minutes:,} min"
            print(f"{what} takes {cost}. {left} may be made now{rest}.", file=sys.stderr)

    def list_reactions(self) -> None:
        try:
            self._fetch_listings()
        finally:
            for number, node in sorted({n: v for listing in self.listings for n, v in listing.nodes.items()}.items()):
                try:
                    reaction = reaction_of(node, [])
                except InputError as error:
                    self.job.report.fail(Skip(f"the hub's reaction {number}", str(error)))
                    continue
                if self.selection.admits(reaction, node.get("chemicalComposition")):
                    self.unstored[number] = node, reaction

    def _fetch_listings(self) -> None:
        steps = [listing.fetch() for listing in self.listings]
        uncounted = [step for step, listing in zip(steps, self.listings, strict=True) if listing.missing is None]
        self._state_cost(f"Counting the reactions of {self.name}", len(uncounted))
        for step in uncounted:
            next(step)
        if not any(listing.total for listing in self.listings):
            if self.with_structures:
                raise InputError(
                    "the hub has no reaction of this publication" + " and selection" * bool(self.selection.parameters)
                )
            self.job.report.notes[f"publication, {self.name}, has no such reactions on the hub"] += 1
            return
        if self.with_structures:
            self.publication = self.cache.citation()
        requests = sum(math.ceil((listing.missing or 0) / PAGE) for listing in self.listings)
        self._state_cost(
            f"Listing {counted(sum(each.missing or 0 for each in self.listings), 'more reactions')}", requests
        )
        with progress_bar("Asking the hub", requests, " requests", self.job.progress) as bar:
            for step in steps:
                for _ in step:
                    bar.update()
        if missing := sum(listing.missing or 0 for listing in self.listings):
            raise InputError(f"the hub's pages left out {missing:,} of the reactions that it counts")

    def store_listed(self) -> None:
        """Each goes to its stored twin if it has one, and is otherwise stored without structures."""
        listed, self.unstored = self.unstored, {}
        if not listed:
            return
        job = self.job
        with job.database.writing() as connection:
            publication_id = add_publication(connection, self.publication, job.id)
            stored = reactions_of(connection, self.name)
            known = {row.hub_id: row.has_structures for row in stored}
            unmatched = {number: each for number, each in listed.items() if not known.get(number)}
            on_slabs = {number: (node.get("chemicalComposition"), each) for number, (node, each) in unmatched.items()}
            twins = find_twins(on_slabs, (row for row in stored if row.hub_id is None))
            add_hub_facts(connection, publication_id, [_facts(key, listed[number][1]) for number, key in twins.items()])
            job.report.added["sites, facets and ids from the hub"] += len(twins)

            self.without_structures = {number: each for number, each in unmatched.items() if number not in twins}
            bare = [each for number, each in self.without_structures.items() if number not in known]
            if bare:
                origin = {
                    "publication_id": publication_id,
                    "source_id": add_source(connection, self.source, job.id, publication_id),
                    "job_id": job.id,
                }
                distinct = dict.fromkeys(reaction.method for _, reaction in bare)
                methods = {method: add_hub_method(connection, job, method).id for method in distinct}
                rows = [_bare_rows(node, r, origin | {"model_id": methods[r.method]}) for node, r in bare]
                job.report.added["reactions listed by the hub"] += add_reactions(connection, rows)

    def fetch_structures(self) -> None:
        if not self.with_structures or self.is_stopped:
            return
        wanted = self.without_structures
        requests = sum(not self.cache.has_systems(number) for number in wanted)
        self._state_cost(f"Fetching the structures of {counted(requests, 'reactions')}", requests)
        with progress_bar("Asking the hub", len(wanted), " reactions", self.job.progress, iterable=wanted) as bar:
            for numbers in chunked(sorted(wanted, key=self.cache.has_systems, reverse=True), STRUCTURES_PER_COMMIT):
                hub = HubFile(self.source, [self.publication])
                try:
                    for number in numbers:
                        if self.cache.add_with_systems(hub, wanted[number][0]) is None:
                            self.job.report.notes["reactions have no structures on the hub"] += 1
                        bar.update()
                except (InputError, OutOfRequests):
                    self._store_structures(hub)
                    raise
                self._store_structures(hub)

    def _store_structures(self, hub: HubFile) -> None:
        loader = HubLoader(self.job, hub)
        facts = [_facts(key, reaction) for key, reaction in zip(loader.load(), hub.reactions, strict=True)]
        with self.job.database.writing() as connection:
            add_hub_facts(connection, loader.publications[self.name], facts)


def _facts(key: str, reaction: Reaction) -> Values:
    return {"reaction_key": key, "number": int(reaction.label), "label": reaction.site, "face": reaction.facet}


def _bare_rows(node: Node, reaction: Reaction, origin: Values) -> tuple[Values, list[Values]]:
    alloy = alloy_of(node.get("chemicalComposition"))
    adsorbate = lone_adsorbate(reaction.equation) if alloy else None
    row = {name: getattr(reaction, name) for name in ("surface", "equation", "site", "energy", "activation_energy")}
    row |= origin | {
        "key": content_key("hub", reaction.method.publication, reaction.label),
        # All of Mamun's slabs are close-packed, which the hub calls 101 for L10.
        "facet": "111" if reaction.method.publication == DEFAULT_PUBLICATION else reaction.facet,
        "hub_id": int(reaction.label),
        "hub_facet": reaction.facet,
        "alloy": alloy if adsorbate else None,
        "adsorbate": adsorbate,
        "recomputes": False,
    }
    terms = [{"name": t.name, "coefficient": t.coefficient, "correction": 0.0} for t in reaction.terms]
    return row, terms
