"""Check that the records and tables in results/ are still current."""

from collections.abc import Iterator

from amodalbench.errors import BadInput
from amodalbench.files import results_dir
from amodalbench.gate import Finding, verdict
from amodalbench.gate.publishing import rendered
from amodalbench.runs.cache import why_stale
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import file_name, read_record
from amodalbench.tables.lookup import index_entry, index_path, read_index


def check_records() -> Iterator[Finding]:
    paths = sorted((results_dir() / "records").glob("*.json"))
    if not paths and not (results_dir() / "smoke.json").exists():
        advice = "holds nothing to check; `amodalbench publish --smoke` fills it"
        yield Finding("FAIL", str(results_dir()), advice)
    for path in paths:
        try:
            record = read_record(path)
            cause = why_stale(record, make_plan(record.request, record.fingerprints), published=True)
        except BadInput as error:
            yield Finding("FAIL", path.name, str(error))
            continue
        current = not cause and path.name == file_name(record.request, record.keys.score)
        advice = f"stale: {cause or 'it was renamed'}. Delete it and measure again."
        yield verdict(current, f"{path.name}, {record.request}", "current" if current else advice)


def check_tables() -> Iterator[Finding]:
    if index := read_index():
        wrong = [str(entry.request) for entry in index.values() if index_entry(entry.request) != entry]
        advice = f"{len(wrong)} outdated, such as {'; '.join(wrong[:3])}; run `amodalbench publish`"
        yield verdict(not wrong, index_path().name, advice if wrong else "as planned")
    pages = rendered()
    for path in sorted({*pages, *(results_dir() / "tables").glob("*.md")}):
        # As text, so that a checkout with Windows line endings passes.
        same = path in pages and path.exists() and path.read_text("utf-8") == pages[path].decode()
        advice = "run `amodalbench publish`" if path in pages else "it has none left, so delete it"
        yield verdict(same, path.name, "as its records" if same else f"differs from its records; {advice}")
