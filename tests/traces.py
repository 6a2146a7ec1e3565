"""Looking for a text in all of a folder's files."""

from contextlib import suppress

from twisard.storage.container import read_model


def traces(folder, text):
    """The names of the files that hold a text in any letter case. A model's packed arrays are unpacked."""
    found = []
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        content = path.read_bytes()
        with suppress(ValueError):
            content += b"".join(array.tobytes() for array in read_model(path).arrays.values())
        if text.lower().encode() in content.lower():
            found.append(path.name)
    return found
