from twisard.io.frames import TrainingColumns


def read_labelled(table, roles):
    """A whole training table in memory."""
    return TrainingColumns(table, roles).parse(table.read())
