"""Downloads, from a server on this machine that holds archives in the real layouts."""

import errno
import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from msgspec.structs import replace
from official_layouts import write_official
from PIL import Image

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data import download
from amodalbench.data.cards import Card, Download, Pasting, cards

OFFICIAL = [name for name, card in cards().items() if card.nature == "official"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        half = (start + len(content)) // 2
        try:
            self.wfile.write(content[start:half])
            self.server.second_half.wait()
            self.wfile.write(content[half:])
        except ConnectionError:
            pass

    def log_message(self, *words):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.starts, server.second_half = {}, [], threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.second_half.set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.second_half.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def packed(name, files):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:" + name.partition(".tar")[2].lstrip(".")) as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "downloads" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def served(server, each, content, **changes):
    """The download, with this server's address and this content's checksums."""
    server.files[f"/{each.name}"] = content
    sums = {
        "sha256": each.sha256 and hashlib.sha256(content).hexdigest(),
        "git_blob": each.git_blob and git_blob(content),
    }
    return replace(each, url=f"{server.url}/{each.name}", size=len(content), **sums | changes)


def git_blob(content):
    return subprocess.check_output(["git", "hash-object", "--stdin"], input=content).decode().strip()


def serve_card(server, monkeypatch, name, made, top=""):
    """Serve the files under `made` as the card's downloads. Each archive's entries lie under `top`."""
    downloads = []
    for each in cards()[name].downloads:
        if each.name.endswith(download.ARCHIVES):
            entries = {
                top + path.partition("/")[2]: content
                for path, content in files_in(made).items()
                if any(Path(path).is_relative_to(given) for given in each.gives)
            }
            downloads.append(served(server, each, packed(each.name, entries)))
        else:
            downloads.append(served(server, each, (made / each.gives[0]).read_bytes()))
    monkeypatch.setitem(cards(), name, replace(cards()[name], downloads=tuple(downloads)))
    return downloads


@pytest.fixture
def lm_o(server, monkeypatch, tmp_path, data):
    write_official("lm-o", tmp_path / "made")
    return serve_card(server, monkeypatch, "lm-o", tmp_path / "made")[0]


def offer(monkeypatch, *downloads):
    monkeypatch.setitem(cards(), "lm-o", replace(cards()["lm-o"], downloads=downloads))


@pytest.mark.parametrize("name", OFFICIAL)
def test_each_official_set_arrives_in_the_layout_of_its_card(name, server, monkeypatch, tmp_path, data, cli):
    write_official(name, tmp_path / "made")
    downloads = serve_card(server, monkeypatch, name, tmp_path / "made", top="some/top folder/")
    if by_hand := [each for each in downloads if each.by_hand]:
        status, out, _ = cli("data", "download", name, "--yes")
        assert status == 1 and len(server.starts) == len(downloads) - len(by_hand)
        for each in by_hand:
            assert each.url in out and str(data / "downloads" / each.name) in out
            (data / "downloads").mkdir(parents=True, exist_ok=True)
            (data / "downloads" / each.name).write_bytes(server.files[f"/{each.name}"])
    assert cli("data", "download", name, "--yes")[0] == 0
    assert files_in(data).items() <= files_in(tmp_path / "made").items()
    for split in cards()[name].splits:
        dataset = catalog.load(Source(name, split))
        assert dataset.instances and all((dataset.root / frame.path).is_file() for frame in dataset.frames)
    fetched = len(server.starts)
    assert cli("data", "download", name)[0] == 0 and len(server.starts) == fetched


def test_nothing_is_fetched_unasked(lm_o, server, data, cli, monkeypatch):
    status, out, _ = cli("data", "download", "lm-o", "--dry-run")
    assert status == 0 and lm_o.url in out and " MB" in out and "Free: " in out and "CC BY-SA 4.0" in out
    status, _, err = cli("data", "download", "lm-o")
    assert status == 2 and "--yes" in err
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: "")
    assert cli("data", "download", "lm-o")[0] == 1
    monkeypatch.setattr("builtins.input", Mock(side_effect=EOFError))
    assert cli("data", "download", "lm-o")[0] == 1
    assert not server.starts and not data.exists()
    monkeypatch.setattr("builtins.input", lambda question: "y")
    assert cli("data", "download", "lm-o")[0] == 0 and catalog.available(Source("lm-o"))


def test_one_split_needs_only_its_own_files(data):
    assert [each.name for each in cards()["cocoa-cls"].downloads_for("test")] == [
        "COCO_amodal_val2014_with_classes.json",
        "val2014.zip",
    ]
    assert len(cards()["osd-amodal"].downloads_for("test")) == 2


@pytest.mark.parametrize("name", ["lm-o-sample", "tabletop", "lm-o:train"])
def test_what_can_t_be_downloaded(name, data, cli):
    status, _, err = cli("data", "download", name, "--yes")
    assert status == 2 and "lm-o" in err


@pytest.mark.parametrize("checksum", ["sha256", "git_blob"])
def test_a_bad_checksum(lm_o, monkeypatch, data, cli, checksum):
    offer(monkeypatch, replace(lm_o, **{"sha256": None, checksum: "0" * 40}))
    status, _, err = cli("data", "download", "lm-o", "--yes")
    assert status == 1 and "checksum" in err and not files_in(data)
    offer(monkeypatch, lm_o)
    assert cli("data", "download", "lm-o", "--yes")[0] == 0


def test_an_address_that_is_gone(lm_o, server, data, cli):
    server.files.clear()
    status, _, err = cli("data", "download", "lm-o", "--yes")
    assert status == 1 and "404" in err and str(data / "downloads" / lm_o.name) in err


@pytest.mark.parametrize("ending", [".zip", ".tar.gz"])
@pytest.mark.parametrize("entry", ["../../kept.txt", "{data}/kept.txt", "test\\..\\..\\kept.txt"])
def test_an_archive_that_points_outside(server, monkeypatch, data, cli, ending, entry):
    data.mkdir()
    (data / "kept.txt").write_text("mine")
    content = packed(ending, {"test/a.txt": b"a", entry.format(data=data): b"theirs"})
    offer(monkeypatch, served(server, Download("", f"a{ending}", ("lmo/test",)), content))
    status, _, err = cli("data", "download", "lm-o", "--yes")
    assert status == 2 and "points outside" in err and files_in(data) == {"kept.txt": b"mine"}


def test_a_link_a_damaged_archive_and_another_layout(server, monkeypatch, data, cli):
    linked = io.BytesIO()
    with tarfile.open(fileobj=linked, mode="w") as archive:
        member = tarfile.TarInfo("test")
        member.type, member.linkname = tarfile.SYMTYPE, "../.."
        archive.addfile(member)
    whole = packed(".tar.gz", {"test/a": np.random.default_rng(0).bytes(100_000)})
    for name, content, message in [
        ("a.tar", linked.getvalue(), "is a link"),
        ("b.tar.gz", whole[:50_000], "is damaged"),
        ("c.zip", b"<html>Sign in</html>", "is damaged"),
        ("d.zip", packed(".zip", {"other/a": b""}), "holds no test"),
    ]:
        offer(monkeypatch, served(server, Download("", name, ("lmo/test",)), content))
        status, _, err = cli("data", "download", "lm-o", "--yes")
        assert status == 2 and message in err and not files_in(data)


def test_a_full_disk(lm_o, server, monkeypatch, data, cli):
    offer(monkeypatch, replace(lm_o, size=2**60))
    status, _, err = cli("data", "download", "lm-o", "--yes")
    assert status == 1 and "too little free space" in err and not server.starts

    def no_space(*files):
        raise OSError(errno.ENOSPC, "No space left on device")

    offer(monkeypatch, lm_o)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", no_space)
        status, _, err = cli("data", "download", "lm-o", "--yes")
    assert status == 1 and "filled up" in err and not files_in(data)
    assert cli("data", "download", "lm-o", "--yes")[0] == 0 and server.starts == [0]


def test_existing_files_are_left_alone(server, monkeypatch, data, cli):
    (data / "lmo").mkdir(parents=True)
    (data / "lmo/a.txt").write_text("mine")
    content = packed(".zip", {"a.txt": b"theirs", "b.txt": b"new"})
    offer(monkeypatch, served(server, Download("", "a.zip", ("lmo/a.txt", "lmo/b.txt")), content))
    assert cli("data", "download", "lm-o", "--yes")[0] == 0
    assert files_in(data) == {"lmo/a.txt": b"mine", "lmo/b.txt": b"new"}


def test_a_killed_download_goes_on_where_it_stopped(server, monkeypatch, data, cli):
    content = np.random.default_rng(0).bytes(4_000_000)
    each = served(
        server, Download("", "a.zip", ("lmo/test",), sha256="?"), packed(".zip", {"test/a": content})
    )
    server.second_half.clear()
    code = f"from amodalbench.data.download import Download, install; install({each!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while process.poll() is None and sum(it.stat().st_size for it in data.glob("*/*.part")) < 1_000_000:
            time.sleep(0.01)
        offer(monkeypatch, each)
        status, _, err = cli("data", "download", "lm-o", "--yes")
        process.kill()
    assert status == 1 and "another download" in err
    server.second_half.set()
    assert cli("data", "download", "lm-o", "--yes")[0] == 0
    assert files_in(data) == {"lmo/test/a": content}
    assert server.starts[-1] >= 1_000_000


def test_pasted_coco_is_built_from_coco_s_own_files(server, monkeypatch, data, work, cli):
    labels = {}
    for folder, ids in {"train2017": [1, 2, 3], "val2017": [4, 5]}.items():
        images = [{"id": it, "file_name": f"{it:012}.jpg", "width": 120, "height": 90} for it in ids]
        outline = {"category_id": 1, "segmentation": [[20, 10, 90, 20, 100, 80, 10, 60]]}
        annotations = [{"id": it, "image_id": it, **outline} for it in ids]
        file = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
        labels[f"annotations/instances_{folder}.json"] = json.dumps(file).encode()
        for id_ in ids:
            Image.new("RGB", (120, 90), (50 * id_, 0, 0)).save(photo := io.BytesIO(), "JPEG")
            server.files[f"/{folder}/{id_:012}.jpg"] = photo.getvalue()
    card = cards()["pasted-coco"]
    pasting = Pasting(10, 64, 0, card.pasting.sources, {"train2017": [1, 3], "val2017": [4, 5]}, server.url)
    archive = served(server, card.downloads[0], packed(".zip", labels))
    monkeypatch.setitem(cards(), "pasted-coco", Card("", "", "", (archive,), pasting=pasting))
    assert cli("data", "download", "pasted-coco", "--yes")[0] == 0
    assert len(list(data.rglob("*.jpg"))) == 4
    assert len(catalog.load(Source("pasted-coco", "train")).frames) == 7


def test_the_cocoa_sample_is_joined_to_the_bytes_that_were_measured(
    real, server, monkeypatch, tmp_path, data, cli
):
    name, made = "cocoa/COCO_amodal_val2014.excerpt.json", tmp_path / "made"
    shutil.copytree(real / "cocoa/val2014", made / "cocoa/val2014")
    (made / "cocoa/parts").mkdir()
    for number, record in enumerate(json.loads((real / name).read_bytes())["annotations"], 1):
        (made / f"cocoa/parts/{number}.json").write_text(json.dumps(record))
    published = [each.sha256 for each in cards()["cocoa-sample"].downloads]
    assert [each.sha256 for each in serve_card(server, monkeypatch, "cocoa-sample", made)] == published
    assert cli("data", "download", "cocoa-sample", "--yes")[0] == 0
    assert (data / name).read_bytes() == (real / name).read_bytes()


def test_the_heavy_sample_is_joined_from_two_coco_files(real, server, monkeypatch, tmp_path, data, cli):
    name, parts = "cocoa-cls-heavy/annotations.json", tmp_path / "made/cocoa-cls-heavy/parts"
    whole = json.loads((real / name).read_bytes())
    images = [{**frame, "file_name": frame["path"]} for frame in whole["frames"]]
    parts.mkdir(parents=True)
    for file, mask in (("occluded", "amodal"), ("visible", "visible")):
        annotations = [
            {**each, "image_id": images[each["frame"]]["id"], "segmentation": each[mask]}
            for each in reversed(whole["instances"])
            if each[mask]
        ]
        coco = {"images": images[::-1], "annotations": annotations, "categories": whole["categories"]}
        (parts / f"{file}.json").write_text(json.dumps(coco))
    serve_card(server, monkeypatch, "cocoa-cls-heavy", tmp_path / "made")
    assert cli("data", "download", "cocoa-cls-heavy", "--yes")[0] == 0
    assert (data / name).read_bytes() == (real / name).read_bytes()


def test_a_downloaded_set_is_enough_to_join_the_real_table(lm_o, cli, work):
    assert cli("data", "download", "lm-o", "--yes")[0] == 0
    words = ("reproduce", "real-completion", "--dataset", "lm-o", "--row", "VM", "--row", "PCNet")
    status, out, err = cli(*words, "--add", "convex", "--add-set", "model.confine=true", "--format", "json")
    assert status == 0, err
    statuses = {cell["row"]: cell["status"] for cell in json.loads(out)}
    assert statuses == {"VM": "run", "PCNet": "not run", "convex (model.confine=True)": "run"}
    assert "amodalbench data download pasted-coco" in err


def test_a_downloaded_sample_without_photos_passes_its_check(real, server, monkeypatch, data, cli):
    (each,) = cards()["osd-amodal-sada"].downloads
    serve = served(server, each, (real / each.gives[0]).read_bytes())
    monkeypatch.setitem(cards(), "osd-amodal-sada", replace(cards()["osd-amodal-sada"], downloads=(serve,)))
    assert cli("data", "download", "osd-amodal-sada", "--yes")[0] == 0
    assert cli("data", "check", "osd-amodal-sada")[0] == 0
