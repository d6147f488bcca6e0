"""A record as it comes back from a model file."""

import json

from besovnet.storage.records import converter


def through_json(record):
    text = json.dumps(converter.unstructure(record), allow_nan=False)
    return converter.structure(json.loads(text), type(record))
