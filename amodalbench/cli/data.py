"""Define `amodalbench data download | check | show | generate | paste`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from amodalbench import catalog, scenes
from amodalbench.catalog import Source
from amodalbench.cli.options import seed, whole
from amodalbench.data import inspection
from amodalbench.data.cards import Download, SplitCard, cards, describe_size, download_card, how_to_get
from amodalbench.data.download import arrivals, free_bytes, install, needed_bytes
from amodalbench.data.joining import join_sample
from amodalbench.data.pasting import make_pasted
from amodalbench.data.pixels import encode_image
from amodalbench.data.reading import PICTURED, splits_of
from amodalbench.data.schema import SPLITS
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import data_dir, write_atomic
from amodalbench.report.drawing import draw_samples

_DATASET = "a known name or a path, optionally followed by :train, :val or :test"


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Callable[[Namespace], int | None], summary: str) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    fetch = add("download", _download, "fetch, verify and unpack a dataset")
    fetch.add_argument("name", metavar="NAME", help="a set, NAME:SPLIT for a split, or released-checkpoints")
    fetch.add_argument("--yes", action="store_true", help="accept the terms without being asked")
    fetch.add_argument("--dry-run", action="store_true", help="show the sizes and terms, and fetch nothing")

    check = add("check", _check, "report what is missing or different, and the occlusion statistics")
    check.add_argument("dataset", nargs="?", help=f"{_DATASET} (default: every official dataset)")

    show = add("show", _show, "draw annotations to a PNG file")
    show.add_argument("dataset", help=_DATASET)
    show.add_argument("--out", type=Path, default=Path("annotations.png"), help="default: %(default)s")
    show.add_argument("--count", type=whole(1, 100), default=6, help="images or videos (default: 6)")
    show.add_argument("--id", help="draw only this image or video")

    generate = add("generate", _generate, "make a generated set now rather than on first use")
    generate.add_argument("name", choices=scenes.NAMES)
    generate.add_argument("--split", choices=SPLITS, help="default: all")
    generate.add_argument("--jobs", type=whole(1, 1024), help="processes (default: one a core)")

    paste = add("paste", _paste, "make an amodal set by laying a modal set's objects over each other")
    paste.add_argument("dataset", metavar="MODAL", help="a COCO file, a folder of id masks, or any dataset")
    paste.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    paste.add_argument("--count", type=whole(3, 10**6), default=2000, help="pictures (default: 2000)")
    paste.add_argument("--size", type=whole(64, 1024), default=256, help="pixels a side (default: 256)")

    for command in (check, show, paste):
        command.add_argument("--images", type=Path, metavar="DIR", help="where the images are")
    for command in (check, show, generate):
        command.add_argument("--tier", choices=("smoke", "mini"), default="mini", help="of a generated set")
    for command in (show, paste):
        command.add_argument("--seed", type=seed, default=0)


def run(args: Namespace) -> int | None:
    return args.action(args)


def _check(args: Namespace) -> int:
    if args.dataset is None and args.images:
        raise BadInput("--images needs a dataset to go with it")
    sound, official = True, [name for name, card in cards().items() if card.nature == "official"]
    for name in [args.dataset] if args.dataset else official:
        sources = _splits(Source.parse(name, "", args.tier, args.images))
        missing = [source for source in sources if not catalog.available(source)]
        for source in sources:
            if source not in missing:
                sound &= _check_split(source)
            elif args.dataset:
                absent = cards()[source.name].missing(source.split)
                print(source, *(f"  MISSING {path}" for path in absent), sep="\n")
        if missing:
            sound = False
            if args.dataset:
                print(how_to_get(missing[0].name))
            else:
                names = ", ".join(map(str, missing))
                print(f"MISSING {names}; `amodalbench data download {name}` fetches it")
    return 0 if sound else 1


def _splits(source: Source) -> list[Source]:
    """Return the split that was named, or else all. One that can't exist is bad input, not a finding."""
    if source.kind == "official":
        names = list(cards()[source.name].splits)
    elif source.kind == "generated":
        names = list(SPLITS)
    else:
        names = list(splits_of(Path(source.name))) or ["test"]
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
    card, mismatch = cards().get(source.name), catalog.count_mismatch(source)
    remarks = filter(None, [f"a sample of {card.sample_of}" if card and card.sample_of else "", mismatch])
    print(f"{source} ({'; '.join(remarks)})".removesuffix(" ()"), flush=True)
    for label, value in inspection.describe(dataset) + inspection.occlusion(dataset):
        print(f"  {label:<22} {value}")
    split = card.splits[source.split] if card else SplitCard(())
    notes, problems = dataset.remarks, inspection.pixel_problems(dataset, split.photos is None)
    if not dataset.instances:
        problems.append("it has no objects")
    differences = [
        f"it has {dataset.counts[what]:,} {what}, where {count:,} are expected (source: {card.counts_source})"
        for what, count in split.counts.items()
        if card and dataset.counts[what] != count
    ]
    if mismatch:
        problems += differences or [f"it has {mismatch}"]
    else:
        notes += differences
    if dataset.format in PICTURED or not card:  # an official annotation file's can't be mended
        problems += dataset.unusable[: inspection.EXAMPLES]
    if not card:
        problems += inspection.repeated_files(dataset)
    notes = [note for note in notes if note not in problems]
    for line in [*(f"note: {note}" for note in notes), *(f"PROBLEM {problem}" for problem in problems)]:
        print(f"  {line}")
    if not problems:
        print("  no problems found")
    if card and not dataset.root.is_dir():
        print(how_to_get(source.name))
    return not problems


def _show(args: Namespace) -> None:
    if args.out.suffix.lower() != ".png":
        raise BadInput(f"--out {args.out}: the name should end in .png")
    dataset = catalog.load(Source.parse(args.dataset, tier=args.tier, images=args.images))
    if args.out.exists() and inspection.is_input(dataset, args.out):
        raise BadInput(f"--out {args.out} is one of the pictures of {dataset.name}; choose another name")
    write_atomic(args.out, encode_image(draw_samples(dataset, args.count, args.seed, args.id), ".png"))
    print(args.out)


def _generate(args: Namespace) -> None:
    for split in [args.split] if args.split else SPLITS:
        print(scenes.generate(args.name, args.tier, split, args.jobs))


def _paste(args: Namespace) -> None:
    source = catalog.load(Source.parse(args.dataset, images=args.images))
    for dataset in make_pasted(source, args.out, args.count, args.size, args.seed).values():
        print(f"{dataset.name}: {len(dataset.frames):,} pictures, {len(dataset.instances):,} objects")
    for note in source.remarks:
        print(f"note: {note}")


def _download(args: Namespace) -> int:
    name, _, split = args.name.partition(":")
    card = download_card(name, split)
    if not card.downloads:
        raise BadInput(f"{name} can't be downloaded. {how_to_get(name)}")
    wanted = card.downloads_for(split)
    by_hand = [each for each in wanted if each.by_hand and not (arrivals() / each.name).exists()]
    automatic = [each for each in wanted if each not in by_hand]
    if wanted:
        _describe_downloads(wanted)
        print(f"Terms: {card.licence}. Read each source's own terms too.")
    if automatic and not args.dry_run:
        if needed_bytes(automatic) > free_bytes():
            raise RunFailed(f"{data_dir()} has too little free space; AMODALBENCH_DATA names another folder")
        if not args.yes and not _agreed():
            return 1
        for download in automatic:
            install(download)
    for each in by_hand:
        print(f"Fetch by hand: {each.what}\n  from {each.url}\n  to   {arrivals() / each.name}")
    if by_hand:
        print("Then run this command again, to put the files in their places.")
    if args.dry_run and wanted:
        return 0
    if by_hand:
        return 1
    if not args.dry_run:
        join_sample(name)
    print(f"{args.name} is in {data_dir()}.")
    return 0


def _describe_downloads(downloads: list[Download]) -> None:
    for what, group in groupby(downloads, lambda each: each.what):
        files = list(group)
        others = f", and {len(files) - 1} more" if len(files) > 1 else ""
        print(f"{what} ({describe_size(files)}): {files[0].url}{others}")
    print(f"To fetch: {describe_size(downloads)}. While an archive is unpacked, it takes twice its size.")
    print(f"Free: {free_bytes() / 1e9:,.1f} GB in {data_dir()}")


def _agreed() -> bool:
    if not sys.stdin.isatty():
        raise BadInput("there is no terminal to ask in; add --yes to accept the terms and download")
    try:
        return input("Accept the terms and download? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
