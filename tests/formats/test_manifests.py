"""The manifest, its published schema and its undo recipe."""

import json
import zlib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fatpack
from fatpack.core.errors import InputError
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source
from fatpack.manifests.codec import encode_manifest, read_manifest
from fatpack.manifests.schema import WheelManifest, json_schema
from fatpack.manifests.undo import apply_undo
from tests.equipment import bundles
from tests.equipment.damage import mutated

PUBLISHED = json.loads(files("fatpack.manifests").joinpath("manifest.schema.json").read_text())


def read(text):
    return read_manifest(whole(Source.of_bytes("sample", text)))


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    path = tmp_path_factory.mktemp("manifests") / "kernels.hipfb"
    path.write_bytes(bundles.small_bundle("gfx1030"))
    fatpack.add_target(path, "gfx1031,gfx1100")
    return path


@pytest.fixture(scope="module")
def manifest(changed):
    return fatpack.manifest(changed).files[0].manifest


def test_the_published_schema_is_current():
    assert json.loads(json.dumps(json_schema())) == PUBLISHED


def test_a_manifest_meets_the_schema_and_reads_back(manifest, changed):
    text = encode_manifest(manifest)
    jsonschema.validate(json.loads(text), PUBLISHED)
    assert read(text) == manifest
    assert str(changed.parent).encode() not in text


def test_a_file_written_with_schema_1_still_opens(tmp_path):
    path = tmp_path / "kernels.hipfb"
    path.write_bytes(zlib.decompress(bytes.fromhex(Path(__file__).with_name("schema_1.hex").read_text())))
    assert [each.target for each in fatpack.manifest(path).files[0].manifest.changes] == [
        "gfx1031",
        "gfx1100",
    ]
    assert fatpack.verify(path).status == "ok"
    assert fatpack.restore(path).files[0].exact


def test_unknown_fields_are_ignored_and_a_newer_schema_is_not_guessed_at(manifest):
    fields = json.loads(encode_manifest(manifest))
    assert read(json.dumps(fields | {"later": 1}).encode()) == manifest
    with pytest.raises(InputError, match="upgrade fatpack"):
        read(json.dumps(fields | {"schema": 2}).encode())


@given(data=st.data())
def test_a_damaged_manifest_is_an_input_error_or_still_a_manifest(manifest, data):
    with suppress(InputError):
        found = read(data.draw(mutated(encode_manifest(manifest))))
        jsonschema.validate(json.loads(encode_manifest(found)), PUBLISHED)


@given(data=st.data())
def test_a_damaged_recipe_cannot_make_more_than_the_input(manifest, changed, data):
    recipe = zlib.compress(data.draw(mutated(zlib.decompress(manifest.undo.recipe))))
    damaged = msgspec.structs.replace(manifest, undo=msgspec.structs.replace(manifest.undo, recipe=recipe))
    file = whole(Source.of_bytes("sample", changed.read_bytes()))
    result = apply_undo(damaged, file, [range(file.size)])
    assert result is None or len(b"".join(result.chunks())) == manifest.input.size


def test_the_published_schema_of_a_wheel_s_manifest_is_current():
    published = json.loads(files("fatpack.manifests").joinpath("wheel.schema.json").read_text())
    assert published == json.loads(json.dumps(json_schema(WheelManifest)))
