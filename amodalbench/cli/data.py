"""Define `amodalbench data download | check | show | generate | paste`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from amodalbench import catalog, scenes
from amodalbench.catalog import Source
from amodalbench.cli import download
from amodalbench.data import folders, inspection
from amodalbench.data.cards import Split, cards, how_to_get
from amodalbench.data.pasting.splits import make_pasted
from amodalbench.data.soundness import PICTURED, repeated_files
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.report.drawing import png
from amodalbench.report.gallery import draw_samples

_DATASET = "a known name or a path, optionally followed by :train, :val or :test"


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Callable[[Namespace], int], summary: str) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    download.configure(add("download", download.run, "fetch, verify and unpack a dataset"))

    check = add("check", _check, "report what is missing or different, and the occlusion statistics")
    check.add_argument("dataset", nargs="?", help=f"{_DATASET} (default: every official dataset)")

    show = add("show", _show, "draw annotations to a PNG file")
    show.add_argument("dataset", help=_DATASET)
    show.add_argument("--out", type=Path, default=Path("annotations.png"), help="default: %(default)s")
    show.add_argument("--count", type=_within(1, 100), default=6, help="images or videos (default: 6)")
    show.add_argument("--id", help="draw only this image or video")

    generate = add("generate", _generate, "make a generated set now rather than on first use")
    generate.add_argument("name", choices=scenes.NAMES)
    generate.add_argument("--split", choices=folders.SPLITS, help="default: all")
    generate.add_argument("--jobs", type=_within(1, 1024), help="processes (default: one a core)")

    paste = add("paste", _paste, "make an amodal set by laying a modal set's objects over each other")
    paste.add_argument(
        "dataset", metavar="MODAL", help="a COCO file, a folder of id masks, or any other dataset"
    )
    paste.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    paste.add_argument(
        "--count", type=_within(3, 10**6), default=2000, help="pictures in all (default: 2000)"
    )
    paste.add_argument(
        "--size", type=_within(64, 1024), default=256, help="their side in pixels (default: 256)"
    )

    for command in (check, show, paste):
        command.add_argument("--images", type=Path, metavar="DIR", help="where the images are")
    for command in (check, show, generate):
        command.add_argument("--tier", choices=("smoke", "mini"), default="mini", help="of a generated set")
    for command in (show, paste):
        command.add_argument("--seed", type=_within(0, 2**32 - 1), default=0)


def run(args: Namespace) -> int:
    return args.action(args)


def _within(least: int, most: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return integer


def _check(args: Namespace) -> int:
    if args.dataset is None and args.images:
        raise BadInput("--images needs a dataset to go with it")
    whole, official = True, [name for name, card in cards().items() if card.nature == "official"]
    for name in [args.dataset] if args.dataset else official:
        sources = _splits(Source.parse(name, "", args.tier, args.images))
        missing = [source for source in sources if not catalog.available(source)]
        for source in sources:
            if source not in missing:
                whole &= _check_split(source)
            elif args.dataset:
                absent = cards()[source.name].missing(source.split)
                print(source, *(f"  MISSING {path}" for path in absent), sep="\n")
        if missing:
            whole = False
            if args.dataset:
                print(how_to_get(missing[0].name))
            else:
                names = ", ".join(map(str, missing))
                print(f"MISSING {names}; `amodalbench data download {name}` fetches it")
    return 0 if whole else 1


def _splits(source: Source) -> list[Source]:
    """Return the split that was named, or else all. One that can't exist is bad input, not a finding."""
    if source.kind == "official":
        names = list(cards()[source.name].splits)
    elif source.kind == "generated":
        names = list(folders.SPLITS)
    else:
        names = list(folders.splits_of(Path(source.name))) or ["test"]
    sources = [replace(source, split=name) for name in ([source.split] if source.split else names)]
    for each in sources:
        catalog.require_known(each)
    return sources


def _check_split(source: Source) -> bool:
    try:
        dataset = catalog.load(source)
    except BadInput as error:
        print(source, *(f"  PROBLEM {line}" for line in str(error).splitlines()), sep="\n")
        return False
    print(_title(source), flush=True)
    for label, value in inspection.describe(dataset) + inspection.occlusion(dataset):
        print(f"  {label:<22} {value}")
    card = cards().get(source.name)
    split = card.splits[source.split] if card else Split(())
    notes, problems = dataset.remarks, inspection.pixel_problems(dataset, split.photos)
    if not dataset.instances:
        problems.append("it has no objects")
    differences = inspection.count_differences(dataset, split.counts, card.counts_source if card else "")
    if mismatch := catalog.count_mismatch(source):
        problems += differences or [f"it has {mismatch}"]
    else:
        notes += differences
    if dataset.format in PICTURED or not card:  # an official annotation file's can't be mended
        problems += dataset.unusable[: inspection.EXAMPLES]
    if not card:
        problems += repeated_files(dataset)
    notes = [note for note in notes if note not in problems]
    for line in [*(f"note: {note}" for note in notes), *(f"PROBLEM {problem}" for problem in problems)]:
        print(f"  {line}")
    if not problems:
        print("  no problems found")
    if card and not dataset.root.is_dir():
        print(how_to_get(source.name))
    return not problems


def _title(source: Source) -> str:
    card = cards().get(source.name)
    remarks = [
        f"a sample of {card.sample_of}" if card and card.sample_of else "",
        catalog.count_mismatch(source),
    ]
    return f"{source} ({'; '.join(filter(None, remarks))})" if any(remarks) else str(source)


def _show(args: Namespace) -> int:
    if args.out.suffix.lower() != ".png":
        raise BadInput(f"--out {args.out}: the name should end in .png")
    dataset = catalog.load(Source.parse(args.dataset, tier=args.tier, images=args.images))
    if args.out.exists() and inspection.is_input(dataset, args.out):
        raise BadInput(f"--out {args.out} is one of the pictures of {dataset.name}; choose another name")
    write_atomic(args.out, png(draw_samples(dataset, args.count, args.seed, args.id)))
    print(args.out)
    return 0


def _generate(args: Namespace) -> int:
    for split in [args.split] if args.split else folders.SPLITS:
        print(scenes.generate(args.name, args.tier, split, args.jobs))
    return 0


def _paste(args: Namespace) -> int:
    source = catalog.load(Source.parse(args.dataset, images=args.images))
    for dataset in make_pasted(source, args.out, args.count, args.size, args.seed).values():
        print(f"{dataset.name}: {len(dataset.frames):,} pictures, {len(dataset.instances):,} objects")
    for note in source.remarks:
        print(f"note: {note}")
    return 0
