from amodalbench.files import write_atomic


def test_a_write_goes_through_a_link_and_keeps_the_permissions(tmp_path):
    target, link = tmp_path / "shared.bib", tmp_path / "link.bib"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    write_atomic(link, b"new")
    assert link.is_symlink() and target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o600
