import pytest

from amodalbench.scoring.notes import Note, from_sentence, merge


@pytest.mark.parametrize(
    ("sentence", "note"),
    [
        ("3 detection(s) have an empty mask, and count as false.", Note("empty detections", 3)),
        (
            "AP_occ is undefined: no true object is at least 15% hidden.",
            Note("undefined", detail="no true object is at least 15% hidden", metric="AP_occ"),
        ),
        (
            "1,200 of the 5000 images with objects have no detection; those count as missed.",
            Note("bare images", 1200, "5000"),
        ),
        ("Any {other} sentence.", Note("text", detail="Any {other} sentence.")),
    ],
)
def test_a_stored_sentence_becomes_a_note_that_prints_the_same(sentence, note):
    assert from_sentence(sentence) == note
    assert str(note) == sentence


def test_merged_notes_give_the_range_of_their_counts():
    seeds = [Note("empty detections", 7), Note("empty objects", 2), Note("empty detections", 3)]
    merged = merge([*merge(seeds), Note("empty detections", 5), Note("empty objects", 2)])
    assert [str(note) for note in merged] == [
        "3 to 7 detection(s) have an empty mask, and count as false.",
        "2 true object(s) have an empty mask, and count as missed.",
    ]
