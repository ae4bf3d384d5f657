"""`amodalbench data download`."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import groupby

from amodalbench.data.cards import Download, describe_size, download_card, how_to_get
from amodalbench.data.download import arrivals, free_bytes, install, needed_bytes
from amodalbench.data.samples import join_sample
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import data_dir


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="a set, NAME:SPLIT for one split, or released-checkpoints"
    )
    parser.add_argument("--yes", action="store_true", help="accept the terms without being asked")
    parser.add_argument("--dry-run", action="store_true", help="show the sizes and terms, and fetch nothing")


def run(args: Namespace) -> int:
    name, _, split = args.name.partition(":")
    card = download_card(name, split)
    if not card.downloads:
        raise BadInput(f"{name} can't be downloaded. {how_to_get(name)}")
    wanted = card.downloads_for(split)
    by_hand = [each for each in wanted if each.by_hand and not (arrivals() / each.name).exists()]
    automatic = [each for each in wanted if each not in by_hand]
    if wanted:
        _describe(wanted)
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
    join_sample(name)
    print(f"{args.name} is in {data_dir()}.")
    return 0


def _describe(downloads: list[Download]) -> None:
    for what, group in groupby(downloads, lambda each: each.what):
        files = list(group)
        others = f", and {len(files) - 1} more" if len(files) > 1 else ""
        print(f"{what} ({describe_size(files)}): {files[0].url}{others}")
    print(f"To fetch: {describe_size(downloads)}. While an archive is unpacked, it takes twice its size.")
    print(f"Free: {free_bytes() / 1e9:,.1f} GB in {data_dir()}")


def _agreed() -> bool:
    if not sys.stdin.isatty():
        raise BadInput("there is no terminal to ask in; add --yes to accept the terms and download")
    return input("Accept the terms and download? [y/N] ").strip().lower() in ("y", "yes")
