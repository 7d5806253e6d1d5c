"""Each sign of dispatch by the GPU's name, alone, and the real libraries."""

import pytest

from fatpack.dispatch import Level, Rating, rate
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.fatbin.hip import read_fatbins
from fatpack.formats.source import Source
from tests.equipment import corpus, judges
from tests.equipment.host_fixtures import LLD, SOURCES, after_steps, opened

WORK = "for (int n = 0; n < out[1]; n++) out[n + 2] += out[0];"


@pytest.fixture
def asker(workshop):
    return lambda *options: workshop.build("-shared", *options, source=SOURCES / "asker.c")


@pytest.fixture
def image(tmp_path):
    def build(target, name="scan", body=WORK, workgroup=256):
        attributes = f'amdgpu_kernel, amdgpu_flat_work_group_size(1, {workgroup}), visibility("protected")'
        options = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2", "-x", "c", "-c", "-"]
        code = f"__attribute__(({attributes})) void {name}(int *out) {{ {body} }}"
        judges.run("clang-22", *options, "-o", tmp_path / "image.o", input=code)
        judges.run("ld.lld-22", "-shared", tmp_path / "image.o", "-o", tmp_path / "image")
        return read_code_object(Source.of_bytes(target, (tmp_path / "image").read_bytes()))

    return build


def rating(binary, fatbins=()):
    with opened(binary.path) as host:
        return rate(host, fatbins)


def untouchable():
    raise AssertionError("the images were read")
    yield


def test_without_the_import_nothing_counts_and_no_image_is_read(asker):
    binary = asker("-DQUERY=other", "-DFIELD=1160", '-DTEXT="gfx90a"', "-DFUNCTION=ggml_backend_cuda_init")
    assert rating(binary, untouchable()) == Rating(Level.NONE)


def test_ordinary_differences_between_targets_are_no_sign(asker, image):
    """Nor is a gfx name in the fat binary, a kernel that is always empty, or one that a target lacks."""
    fatbins = [
        [image("gfx906"), image("gfx1030"), image("gfx1100", name="other", workgroup=64)],
        [image(target, body="") for target in ("gfx906", "gfx1100", "gfx1250")],
        [image(target, body="*out = 1;", workgroup=64) for target in ("gfx803", "gfx1100", "gfx1250")],
    ]
    assert rating(asker(), fatbins) == Rating(Level.NONE)


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ({"name": "scan_11target_archE1100"}, "(target_arch), such as 'scan_11target_archE1100'"),
        ({"body": ""}, "kernel 'scan' is empty on gfx1100 but not on gfx1030"),
        ({"body": "__builtin_unreachable();"}, "kernel 'scan' is empty on gfx1100 but not on gfx1030"),
        ({"workgroup": 64}, "up to 256 on gfx1030 and 64 on gfx1100"),
    ],
)
def test_signs_in_device_code(asker, image, second, reason):
    def fatbins():
        yield iter([image("gfx1030")])
        yield iter([image("gfx1030"), image("gfx1100", **second)])
        yield untouchable()

    result = rating(asker(), fatbins())
    assert result.level == Level.REQUIRED
    assert [reason in text for text in result.reasons] == [True]


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        (["-DFUNCTION=ggml_backend_cuda_init"], ["strip"]),
        (["-DFUNCTION=ggml_backend_cuda_init", "-fvisibility=hidden"], []),
        (['-DTEXT="ggml_cuda_init"', "-fvisibility=hidden"], ["strip"]),
    ],
)
def test_ggml_is_known_by_name(asker, options, steps, tmp_path):
    result = rating(after_steps(asker(*options), steps, tmp_path / "library"), untouchable())
    assert result.level == Level.REQUIRED and "ggml" in result.reasons[0]


def test_gpu_names_in_host_data(asker):
    assert rating(asker('-DTEXT="gfx90a:xnack- gfx11"')) == Rating(
        Level.ADVISED, ("its host data names GPUs (gfx11, gfx90a)",)
    )
    assert rating(asker('-DTEXT="gfxboot gfx2image"')).level == Level.NONE


@pytest.mark.parametrize("options", ["", "-O0", "-fno-plt", "-Wl,-z,ibtplt", LLD, "-fno-omit-frame-pointer"])
def test_a_read_of_the_name_is_told_from_a_read_of_the_wave_size(asker, options):
    assert rating(asker(*options.split())).level == Level.NONE
    assert rating(asker(*options.split(), "-DFIELD=1160")) == Rating(
        Level.ADVISED, ("its host code reads gcnArchName after calling hipGetDevicePropertiesR0600",)
    )


@pytest.mark.parametrize("place", ["-DPLACE=handle+200", "-DPLACE=global"])
def test_properties_that_are_kept_may_be_read_anywhere(asker, place):
    result = rating(asker(place))
    assert result.level == Level.ADVISED and "it keeps" in result.reasons[0]


@pytest.mark.parametrize("query", ["hipGetDeviceProperties", "hipGetDevicePropertiesR0000"])
def test_the_older_structure_has_other_offsets(asker, query):
    assert "reads gcnArch after" in rating(asker(f"-DQUERY={query}", "-DFIELD=392")).reasons[0]
    assert "reads gcnArchName after" in rating(asker(f"-DQUERY={query}", "-DFIELD=396")).reasons[0]
    assert rating(asker(f"-DQUERY={query}", "-DFIELD=1160")).level == Level.NONE


def test_an_unknown_structure_is_advised(asker):
    result = rating(asker("-DQUERY=hipGetDevicePropertiesR0900"))
    assert result.level == Level.ADVISED and "cannot tell" in result.reasons[0]


@pytest.mark.parametrize(
    ("package", "pattern", "level"),
    [
        ("librocrand1", "librocrand.so.1.1", Level.NONE),
        ("bitsandbytes", "*rocm64.so", Level.NONE),
        ("jax-rocm10-plugin", "_linalg.so", Level.NONE),
        ("gafime-rocm", "libgafime_rocm.so", Level.ADVISED),
        ("pyg-lib-rocm", "libpyg.so", Level.REQUIRED),
        pytest.param("cyllama-rocm", "libggml-hip*.so", Level.REQUIRED, marks=pytest.mark.slow),
        pytest.param("onnxruntime-rocm", "*providers_rocm.so", Level.REQUIRED, marks=pytest.mark.slow),
        pytest.param("librocsparse0", "librocsparse.so.0.1", Level.ADVISED, marks=pytest.mark.slow),
        pytest.param("librocblas0", "librocblas.so.0.1", Level.ADVISED, marks=pytest.mark.slow),
    ],
)
def test_real_libraries(package, pattern, level):
    def code_objects(fatbin):
        contents = fatbin.open()
        return (read_code_object(contents.source(image)) for image in fatbin.images)

    with opened(corpus.file(package, pattern)) as host:
        assert rate(host, map(code_objects, read_fatbins(host.fatbin))).level == level
