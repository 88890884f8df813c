"""Ingest Catalysis-Hub publications: from files, from the bulk copy, and from the hub itself."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from storehouse.errors import InputError
from storehouse.jobs.bulk_work import collecting_rarely
from storehouse.jobs.hub_live import ask_hub
from storehouse.jobs.hub_loader import HubLoader
from storehouse.jobs.hub_selection import Selection
from storehouse.jobs.hub_twins import find_twins
from storehouse.jobs.runner import Job, running
from storehouse.records import Report, Skip
from storehouse.sources.catbench import publication_in_name, read_catbench
from storehouse.sources.download import NoBulkCopy, bulk_copy_url, download
from storehouse.sources.hub import HubFile
from storehouse.sources.hub_client import HubClient
from storehouse.sources.packing import File
from storehouse.store.database import Database
from storehouse.store.query import run_query
from storehouse.store.sources import StoredReaction, add_hub_facts, publication_of, reactions_of
from storehouse.vocabulary import DEFAULT_PUBLICATION

_LISTED = """
SELECT key, coalesce(alloy, surface) AS slab, hub_id AS number, site AS label, hub_facet AS face
FROM raw.reactions WHERE hub_id IS NOT NULL"""


def ingest_catalysis_hub(
    database: Database,
    paths: Sequence[str | os.PathLike[str]],
    publication: str | None,
    url: str | None,
    selection: Selection,
    max_requests: int | None,
    progress: bool,
) -> Report:
    client = HubClient.from_environment(max_requests)
    files, address = [Path(path).expanduser() for path in paths], None
    if not files:
        publication = publication or DEFAULT_PUBLICATION
        address = bulk_copy_url(publication, url)
        try:
            files = [download(address, progress)]
        except NoBulkCopy:
            if client is None:
                raise
    parameters = {"inputs": [address] if address else list(map(str, files)), "publication": publication}
    with (
        running(database, "ingest catalysis-hub", parameters | selection.parameters, progress) as job,
        collecting_rarely(),
    ):
        copied = [_load(job, path, publication, address, selection) for path in files]
        if client:
            for name in dict.fromkeys(filter(None, copied if files else [publication])):
                ask_hub(job, client, name, selection, with_structures=not files)
    return job.report


def _load(job: Job, path: Path, publication: str | None, address: str | None, selection: Selection) -> str | None:
    """Returns the publication if this was CatBench's copy of it, which lacks what the hub can add."""
    try:
        hub = _read(job.database, File.at(path), publication)
    except InputError as error:
        job.report.fail(Skip("", str(error)))
        if address:
            path.unlink()
        return None

    if selection.parameters:
        total = len(hub.reactions)
        hub.keep([reaction for reaction in hub.reactions if selection.admits(reaction, hub.slab_formula(reaction))])
        if left := total - len(hub.reactions):
            job.report.notes["reactions have other elements or adsorbates, and were left out"] += left
    stand_ins = _drop_known(job, hub) if hub.source.format == "catbench" else []
    hub.source = replace(hub.source, location=address or hub.source.location)
    (loader := HubLoader(job, hub)).load()
    if hub.source.format != "catbench":
        return None
    name = hub.publications[0].name
    if stand_ins:
        _replace_stand_ins(job, name, loader.publications[name], stand_ins)
    return name


def _drop_known(job: Job, hub: HubFile) -> list[StoredReaction]:
    """The bulk copy has nothing to add to a reaction that came with its structures from elsewhere.

    Returns the reactions that the hub has listed without structures.
    """
    with job.database.reading() as connection:
        stored = reactions_of(connection, hub.publications[0].name)
    if others := [row for row in stored if row.source_key != hub.source.key]:
        twins = find_twins({n: (hub.slab_formula(each), each) for n, each in enumerate(hub.reactions)}, others)
        hub.keep([reaction for number, reaction in enumerate(hub.reactions) if number not in twins])
        job.report.known["reactions"] += len(twins)
    return [row for row in stored if row.hub_id is not None and not row.has_structures]


def _replace_stand_ins(job: Job, name: str, publication_id: int, stand_ins: Sequence[StoredReaction]) -> None:
    """Their twins take over what the hub said, which needs no request."""
    said = {row.pop("key"): row for row in run_query(job.database, _LISTED).to_pylist()}
    with job.database.writing() as connection:
        copied = [row for row in reactions_of(connection, name) if row.hub_id is None]
        twins = find_twins({n: (said[row.key].pop("slab"), row) for n, row in enumerate(stand_ins)}, copied)
        facts = [{"reaction_key": key} | said[stand_ins[number].key] for number, key in twins.items()]
        add_hub_facts(connection, publication_id, facts)
    job.report.added["sites, facets and ids from the hub"] += len(facts)


def _read(database: Database, file: File, publication: str | None) -> HubFile:
    if not file.bare_name.lower().endswith(".json"):
        from storehouse.sources.cathub import read_cathub  # with ASE's readers, which the bulk copy does without

        return read_cathub(file)
    source = file.source("catbench")
    with database.reading() as connection:
        known = publication_of(connection, source)
    if known and publication and known != publication:
        raise InputError(f"{file.name} is already stored as {known}, so it was not added again as {publication}")
    return read_catbench(file, source, known or publication or publication_in_name(file))
