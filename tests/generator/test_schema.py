"""The JSON Schema agrees with the loader."""

import json

import jsonschema
import pytest

from codegen.catalogue import load, load_attrs, load_dtypes, load_ops
from codegen.catalogue.source import read_yaml

SCHEMA = json.loads((load.ROOT / "codegen/catalogue/schema.json").read_text())
TUTORIAL = load.ROOT / "examples/tutorial/my_ops.yaml"


@pytest.mark.parametrize(
    "path",
    [load.BUILT_IN_PATH, *load.ROOT.glob("examples/*/*.yaml"), *load.ROOT.glob("tests/*/*.yaml")],
    ids=lambda path: path.name,
)
def test_it_accepts_every_catalogue_here(path):
    jsonschema.validate(read_yaml(path).plain(), SCHEMA)


def test_it_has_the_loaders_keys_each_with_a_description():
    parts = SCHEMA["definitions"]
    for part, keys in [
        (SCHEMA, ["version", "namespace", "roles", *load.SECTIONS]),
        (parts["op"], load_ops.KEYS),
        (parts["dtype"], ["kind", "bits", *load_dtypes.FLOAT_KEYS]),
    ]:
        assert {key for key, value in part["properties"].items() if value["description"]} == {*keys}
    types = parts["attr"]["properties"]["type"]["anyOf"][0]["enum"]
    assert {name.rstrip("?") for name in types} == set(load_attrs.ATTR_TYPES)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("grad:", "gard:"),
        ("type: float", "type: real"),
        ("kernel:", "# "),
        ("grad: auto", "grad: on"),
    ],
)
def test_both_refuse_a_mistake(generator, old, new):
    generator.errors(TUTORIAL.read_text().replace(old, new))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(read_yaml(generator.catalogue).plain(), SCHEMA)
