"""Kernel files that a program opens by the GPU's name."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib

import lz4.frame
import pytest

import fatpack
from fatpack.core.target import Target
from fatpack.scan.path_names import name_in
from tests.equipment import bundles, cuda_builds, judges, packages, snippet, views
from tests.equipment.bundles import small_bundle, zstd
from tests.equipment.packages import snapshot

CODECS = {"zst": zstd, "gz": gzip, "xz": lzma, "bz2": bz2, "lz4": lz4.frame, "z": zlib}


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def image(target):
    return snippet.build(target, "v_mov_b32 v1, v0")


def cycles(*gpus):
    names = ("lib/kernel_{}.fatbin.zst", "lib/kernel_rt_{}.hipfb.zst")
    return {name.format(gpu): zstd.compress(small_bundle(gpu)) for name in names for gpu in gpus}


def names(root):
    return sorted(str(it.relative_to(root)) for it in root.rglob("*") if it.is_file())


def states(path, gpu, **options):
    return sorted({it.state.value for it in fatpack.check(path, gpu, **options).files})


def codes(report):
    return {it.code for it in report.problems}


@pytest.fixture
def app(tmp_path):
    return put(tmp_path / "app", cycles("gfx1030", "gfx1100"))


@pytest.mark.parametrize(
    ("path", "target", "expected"),
    [
        ("lib/kernel_rt_gfx1030.hipfb.zst", "gfx1031", "lib/kernel_rt_gfx1031.hipfb.zst"),
        ("k-gfx90a-xnack-.hsaco", "gfx90c:xnack-", "k-gfx90c-xnack-.hsaco"),
        ("k_gfx1010:xnack-.co", "gfx1030", "k_gfx1030.co"),
        ("gfx908-sramecc+-xnack-/k.co", "gfx90a:sramecc+:xnack-", "gfx90a-sramecc+-xnack-/k.co"),
        ("k_gfx900.co", "gfx90c:xnack-", "k_gfx90c.co"),
        ("hsa/gfx942/f/f_gfx942.co", "gfx950", "hsa/gfx950/f/f_gfx950.co"),
        ("app-gfx1030/k_gfx1030.co", "gfx1031", "app-gfx1030/k_gfx1031.co"),
        ("k.gfx10-3-generic.co", "gfx1031", "k.gfx1031.co"),
        ("k_sm86.cubin", "sm_120", "k_sm120.cubin"),
        ("asm_64/k.cubin", "sm_86", None),
        ("libraries_gfx110X/k.co", "gfx1100", None),
    ],
)
def test_the_name_for_another_gpu(path, target, expected):
    name = name_in(path)
    assert (name and name.path_for(Target.from_id(target))) == expected


def test_a_library_with_the_gpu_does_not_speak_for_the_kernel_files(app):
    put(app, {"denoise.hipfb": small_bundle("gfx1030", "gfx1031")})
    assert states(app, "gfx1030") == ["covered"] and states(app, "gfx1031") == ["covered", "fixable"]
    (app / "lib/kernel_gfx1030.fatbin.zst").unlink()
    assert fatpack.check(app, "gfx1030").status == "failed"


def test_the_whole_life_of_new_files(app):
    before, old = snapshot(app), names(app)
    planned = fatpack.add_target(app, "gfx1031,gfx1101", dry_run=True)
    assert snapshot(app) == before
    added = fatpack.add_target(app, "gfx1031,gfx1101")
    new = sorted(cycles("gfx1031", "gfx1101"))
    assert names(app) == sorted(old + new) and before.items() <= snapshot(app).items()
    for report in (planned, added):
        assert sorted(it.output for it in report.files) == [str(app / it) for it in new]
    checked = fatpack.check(app, "gfx1031,gfx1101")
    assert checked.status == "ok" and "own-list" in codes(added) & codes(checked)
    assert fatpack.add_target(app, "gfx1031").status == "nothing-to-do"
    sources = [it.manifest.changes[0].source for it in fatpack.manifest(app).files]
    assert sources == ["gfx1030", "gfx1100"] * 2
    assert fatpack.verify(app).status == "ok"
    assert all(it.is_deleted for it in fatpack.restore(app).files) and snapshot(app) == before


@pytest.mark.parametrize("suffix", CODECS)
def test_the_new_file_has_its_donors_compression_and_mode(tmp_path, suffix):
    root = put(
        tmp_path / "app", {f"k_gfx1030.bin.{suffix}": CODECS[suffix].compress(small_bundle("gfx1030"))}
    )
    (root / f"k_gfx1030.bin.{suffix}").chmod(0o640)
    fatpack.add_target(root, "gfx1031")
    new = root / f"k_gfx1031.bin.{suffix}"
    put(tmp_path, {"plain": CODECS[suffix].decompress(new.read_bytes())})
    assert new.stat().st_mode & 0o777 == 0o640 and list(bundles.unbundle(tmp_path / "plain")) == ["gfx1031"]
    (extracted,) = fatpack.extract(new, tmp_path / "out").files[0].images
    assert (tmp_path / extracted.path).read_bytes() == bundles.unbundle(tmp_path / "plain")["gfx1031"]


def test_a_code_object_stays_one_and_its_donor_is_found_for_a_run(tmp_path):
    store = "s_load_dwordx2 s[0:1], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\ns_waitcnt lgkmcnt(0)\n"
    body = store + "global_store_dword v1, v0, s[0:1]"
    put(tmp_path, {"gfx1030/a/k.co": snippet.build("gfx1030", body), "gfx1030/b.co": image("gfx1030")})
    before = snapshot(tmp_path)
    fatpack.add_target(tmp_path, "gfx1100")
    new = tmp_path / "gfx1100/a/k.co"
    assert "gfx1100" in judges.run("llvm-readelf-22", "--file-header", new)
    (run,) = next(it.runs for it in fatpack.verify(tmp_path, run=True).files if it.path == str(new))
    assert (run.agreed, run.differed) == (1, 0)
    content = new.read_bytes()
    new.write_bytes(content[:9] + b"\1" + content[10:])
    assert "digest-mismatch" in codes(fatpack.verify(tmp_path))
    fatpack.restore(tmp_path)
    assert snapshot(tmp_path) == before


def test_settings_in_names(tmp_path):
    put(tmp_path, {f"k-gfx900-xnack{it}.co": image(f"gfx900:xnack{it}") for it in "+-"})
    fatpack.add_target(tmp_path, "gfx90c")
    assert {"k-gfx90c-xnack+.co", "k-gfx90c-xnack-.co"} < set(names(tmp_path))
    (tmp_path / "k-gfx90c-xnack-.co").unlink()
    assert states(tmp_path, "gfx90c") == ["fixable"] and states(tmp_path, "gfx90c:xnack+") == ["covered"]


@pytest.mark.parametrize("how", ["copy", "link", "junk"])
def test_a_file_that_only_has_the_name_is_no_yes_and_is_not_replaced(app, how):
    for name in cycles("gfx1031"):
        donor = app / name.replace("1031", "1030")
        if how == "link":
            (app / name).symlink_to(donor.name)
        else:
            (app / name).write_bytes(donor.read_bytes() if how == "copy" else b"junk")
    before = snapshot(app)
    assert states(app, "gfx1031") == ["blocked"]
    with pytest.raises(fatpack.RefusedError, match="is in the way"):
        fatpack.add_target(app, "gfx1031")
    assert snapshot(app) == before


def test_nothing_is_written_through_a_link_to_a_folder(tmp_path):
    put(tmp_path, {"gfx1030/k.co": image("gfx1030")})
    (tmp_path / "gfx1031").symlink_to("gfx1030")
    with pytest.raises(fatpack.RefusedError, match="gfx1031 is in the way"):
        fatpack.add_target(tmp_path, "gfx1031")


def test_a_gpus_folder_with_other_files(tmp_path):
    put(tmp_path, {"gfx1030/k.co": image("gfx1030"), "gfx1030/shapes.csv": b"k.co,64"})
    assert states(tmp_path, "gfx1031") == ["blocked"]
    with pytest.raises(fatpack.RefusedError, match=r"would lack gfx1030/shapes\.csv"):
        fatpack.add_target(tmp_path, "gfx1031")
    put(tmp_path, {"gfx1031/shapes.csv": b"k.co,64"})
    fatpack.add_target(tmp_path, "gfx1031")
    assert states(tmp_path, "gfx1031") == ["covered"]


def test_what_the_publisher_left_out_is_a_warning(tmp_path):
    put(tmp_path, cycles("gfx1030") | {"lib/kernel_gfx900.fatbin.zst": zstd.compress(small_bundle("gfx900"))})
    checked = fatpack.check(tmp_path, "gfx900")
    assert checked.status == "ok" and "left-out" in codes(checked)
    assert fatpack.add_target(tmp_path, "gfx900").status == "nothing-to-do"
    assert states(tmp_path, "gfx90c") == ["blocked", "fixable"]


@pytest.mark.parametrize("name", ["k_{}.hsaco", "k_{}.hsaco.zst"])
def test_a_library_that_is_shown_its_donor_finds_its_code_in_the_donors_file(tmp_path, name):
    library = views.build(tmp_path / "libggml.so", "-shared", "-DGGML")
    library.write_bytes(library.read_bytes() + b"hipModuleLoad\0" + name.encode() + b"\0")
    pack = zstd.compress if name.endswith(".zst") else bytes
    donor = put(tmp_path, {name.format("gfx1030"): pack(image("gfx1030"))}) / name.format("gfx1030")
    original = donor.read_bytes()
    fatpack.add_target(tmp_path, "gfx1031")
    assert states(tmp_path, "gfx1031") == states(donor, "gfx1031") == ["covered"]
    donor.write_bytes(original)
    assert states(tmp_path, "gfx1031") == ["covered", "fixable"]
    fatpack.add_target(tmp_path, "gfx1031")
    assert states(tmp_path, "gfx1031") == ["covered"]
    fatpack.restore(tmp_path)
    unpack = zstd.decompress if name.endswith(".zst") else bytes
    assert unpack(donor.read_bytes()) == image("gfx1030") and len(names(tmp_path)) == 2


def test_a_library_with_a_view_may_be_named_apart_from_its_files(tmp_path):
    library = views.build(tmp_path / "libggml.so", "-shared", "-DGGML")
    library.write_bytes(library.read_bytes() + b"hipModuleLoad\0.hsaco\0")
    folder = put(tmp_path / "kernels", {f"k_{it}.hsaco": image(it) for it in ("gfx1030", "gfx906")})
    paths, donor = [library, folder], folder / "k_gfx1030.hsaco"
    fatpack.add_target(paths, "gfx1031")
    fatpack.prune(paths, for_gpus="gfx1031", in_place=True)
    assert names(folder) == ["k_gfx1030.hsaco", "k_gfx1031.hsaco"]
    assert states(paths, "gfx1031") == states(donor, "gfx1031") == ["covered"]
    donor.write_bytes(image("gfx1030"))
    assert states(paths, "gfx1031") == ["covered", "fixable"]


def test_a_file_that_an_upgrade_left_behind_is_found(app):
    fatpack.add_target(app, "gfx1031")
    newer = bundles.bundle({"gfx1030": snippet.build("gfx1030", "s_nop 1")})
    put(app, {"lib/kernel_gfx1030.fatbin.zst": zstd.compress(newer)})
    assert [it.code for it in fatpack.check(app, "gfx1031").faults] == ["stale-file"]
    assert [it.code for it in fatpack.add_target(app, "gfx1031").blockers] == ["stale-file"]
    assert fatpack.verify(app).status == "failed" and states(app, "gfx1030") == ["covered"]
    fatpack.restore(app)
    fatpack.add_target(app, "gfx1031")
    assert fatpack.check(app, "gfx1031").status == fatpack.verify(app).status == "ok"


def test_another_gpus_file_that_runs_is_a_yes_with_a_warning(tmp_path):
    root, ptx = tmp_path / "app", put(tmp_path, {"k.ptx": cuda_builds.ptx()}) / "k.ptx"
    for name, number in (("k", 75), ("k", 80), ("k", 86), ("hopper", 90)):
        fatpack.add_target(ptx, f"sm_{number}", output=tmp_path / "k.fatbin")
        put(root, {f"{name}_sm{number}.cubin": cuda_builds.dump(tmp_path / "k.fatbin", "cubin")[0][1]})
    checked = fatpack.check(root, "sm_89")
    assert checked.status == "ok" and any("the code in k_sm86.cubin" in it.message for it in checked.problems)
    assert fatpack.add_target(root, "sm_89").status == "nothing-to-do"
    assert states(root, "sm_120") == ["blocked"]
    fatpack.prune(root, for_gpus="sm_89", in_place=True)
    assert names(root) == ["k_sm80.cubin", "k_sm86.cubin"]


def test_prune_deletes_the_other_gpus_files_and_restore_then_keeps_the_last(app):
    with pytest.raises(fatpack.RefusedError, match="no code"):
        fatpack.prune(app, for_gpus="gfx1031", in_place=True)
    (pruned, _) = fatpack.prune(app, remove="gfx1100", in_place=True).files
    assert names(app) == sorted(cycles("gfx1030")) and pruned.unsupported == ("gfx1100",)
    fatpack.apply(app, fatpack.Settings(targets=("gfx1031",), prune=True, compress=True))
    assert names(app) == sorted(cycles("gfx1031")) and fatpack.verify(app).status == "ok"
    with pytest.raises(fatpack.RefusedError, match="install them again"):
        fatpack.restore(app)


@pytest.mark.parametrize("how", [{"for_gpus": "gfx1031"}, {"remove": "gfx1030,gfx90a"}])
def test_pruning_does_not_turn_a_no_into_a_yes(tmp_path, how):
    gpus = {"both": ("gfx1030", "gfx1031"), "lacking": ("gfx1030",), "other": ("gfx90a",)}
    put(tmp_path, {f"{name}_{gpu}.co": image(gpu) for name in gpus for gpu in gpus[name]})
    assert "would-be-empty" in codes(fatpack.prune(tmp_path, in_place=True, **how))
    assert states(tmp_path, "gfx1031") == ["covered", "fixable"]
    fatpack.add_target(tmp_path, "gfx1031")
    fatpack.prune(tmp_path, in_place=True, **how)
    assert names(tmp_path) == ["both_gfx1031.co", "lacking_gfx1031.co"]


def test_compress_takes_plain_bundles_and_a_compressed_one_is_still_restored(tmp_path):
    put(tmp_path, {"k_gfx1030.fatbin": small_bundle("gfx1030")})
    fatpack.add_target(tmp_path, "gfx1031")
    fatpack.compress(tmp_path, in_place=True)
    assert [it.read_bytes()[:4] for it in tmp_path.iterdir()] == [b"CCOB"] * 2
    fatpack.restore(tmp_path)
    assert names(tmp_path) == ["k_gfx1030.fatbin"]


def test_a_wheel_gains_the_files_and_is_restored_to_the_byte(tmp_path):
    wheel = packages.wheel(tmp_path, list(cycles("gfx1030").items()))
    before = wheel.read_bytes()
    fatpack.add_target(wheel, "gfx1031")
    packages.validate_record(wheel)
    assert set(cycles("gfx1031")) < set(zipfile.ZipFile(wheel).namelist())
    assert states(wheel, "gfx1031") == ["covered"]
    fatpack.restore(wheel)
    assert wheel.read_bytes() == before


def test_a_release_archive_gains_the_files(app, tmp_path):
    for kind in ("zip", "gztar"):
        archive = shutil.make_archive(tmp_path / "release", kind, app)
        fatpack.add_target(archive, "gfx1031")
        shutil.unpack_archive(archive, tmp_path / kind)
        assert names(tmp_path / kind) == sorted(cycles("gfx1030", "gfx1031", "gfx1100"))
        assert states(archive, "gfx1031") == ["covered"]


def test_a_deb_gains_the_folders_too(tmp_path):
    folders = [(packages.tar_info(it, type=tarfile.DIRTYPE), b"") for it in ("./gfx1030", "./gfx1030/a")]
    deb = packages.deb(tmp_path / "demo.deb", [*folders, ("./gfx1030/a/k.co", image("gfx1030"))])

    def listed():
        return [line.split()[-1].rstrip("/") for line in judges.run("dpkg-deb", "-c", deb).splitlines()]

    before = listed()
    fatpack.add_target(deb, "gfx1031")
    assert listed() == [*before, "./gfx1031", "./gfx1031/a", "./gfx1031/a/k.co"]
    fatpack.restore(deb)
    assert listed() == before


@pytest.mark.parametrize("suffix", ["cubin", "fatbin"])
def test_nvidias_files_fall_back_on_ptx_and_gain_a_cubin(tmp_path, suffix):
    text = cuda_builds.ptx()
    ptx = put(tmp_path, {"k.ptx": text}) / "k.ptx"
    fatpack.add_target(ptx, "sm_86", output=tmp_path / "k.fatbin")
    ((_, cubin),) = cuda_builds.dump(tmp_path / "k.fatbin", "cubin")
    files = {"k_sm_86.cubin.zst": zstd.compress(cubin), "k_compute_75.ptx.zst": zstd.compress(text)}
    if suffix == "fatbin":
        both = cuda_builds.fatbinary(
            [("elf", "sm_86", cubin), ("ptx", "sm_86", cuda_builds.ptx(target="sm_86"))]
        )
        files = {"k_sm_86.fatbin.zst": zstd.compress(both)}
    root = put(tmp_path / "app", files)
    assert states(root, "sm_90") == ["covered"]
    assert states(root, "sm_70") == ["blocked"]
    fatpack.add_target(root, "sm_90")
    new = put(tmp_path, {f"new.{suffix}": zstd.decompress((root / f"k_sm_90.{suffix}.zst").read_bytes())})
    assert "sm_90" in judges.run(cuda_builds.cuobjdump_for(ptx), "--list-elf", new / f"new.{suffix}")
    assert fatpack.verify(root).status == "ok" and not fatpack.check(root, "sm_90").files[0].detail
    fatpack.prune(root, for_gpus="sm_90", in_place=True)
    assert len(names(root)) == 2  # With the one that has PTX.
    fatpack.prune(root, for_gpus="sm_90", ptx="none", in_place=True)
    assert names(root) == [f"k_sm_90.{suffix}.zst"]


def test_tensiles_files_and_unrelated_streams_are_none(tmp_path):
    files = {"t/TensileLibrary_gfx1030.co": image("gfx1030"), "t/extop_gfx1030.co": image("gfx1030")}
    files |= {"hipsparselt/library/k_gfx1030.co": image("gfx1030"), "session.ptx.gz": gzip.compress(b"audio")}
    files |= {"data_gfx1030.zst": zstd.compress(bytes(1 << 24))[:-9], "x.txt.z": b"x^ is no zlib"}
    files |= {"square.co": b"x^2 is no zlib either"}
    put(tmp_path, files | cycles("gfx1030"))
    fatpack.add_target(tmp_path, "gfx1031")
    assert names(tmp_path) == sorted(files | cycles("gfx1030", "gfx1031"))


def test_damage_and_bombs(app):
    path = app / "lib/kernel_gfx1100.fatbin.zst"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(fatpack.InputError, match=r"kernel_gfx1100\.fatbin\.zst: at offset 0x0: .* cut short"):
        fatpack.check(app, "gfx1100")
    path.write_bytes(zstd.compress(small_bundle("gfx1100")) + zstd.compress(bytes(1 << 24)) * 40)
    with pytest.raises(fatpack.InputError, match="beyond the limit"):
        fatpack.inspect(app)


def test_a_compressed_bundle_without_a_gpus_name_gains_the_image_itself(tmp_path):
    path = put(tmp_path, {"k.hipfb.gz": gzip.compress(small_bundle("gfx1030"))}) / "k.hipfb.gz"
    fatpack.add_target(tmp_path, "gfx1031")
    assert names(tmp_path) == [path.name] and states(path, "gfx1031") == ["covered"]
    assert "inexact" in codes(fatpack.restore(tmp_path))
    assert gzip.decompress(path.read_bytes()) == small_bundle("gfx1030")


def test_a_lone_code_object_gives_a_lone_code_object(tmp_path):
    donor, new = put(tmp_path, {"k.hsaco": image("gfx1030")}) / "k.hsaco", tmp_path / "new.hsaco"
    with pytest.raises(fatpack.UsageError, match="give -o"):
        fatpack.add_target(donor, "gfx1031", separate=True)
    fatpack.add_target(donor, "gfx1031", output=new, separate=True)
    assert "gfx1031" in judges.run("llvm-readelf-22", "--file-header", new)
    assert donor.read_bytes() == image("gfx1030") and fatpack.manifest(new).files[0].manifest.changes
    with pytest.raises(fatpack.RefusedError, match="delete it instead"):
        fatpack.restore(new)


def test_a_lone_file_with_a_gpus_name_gives_its_neighbour(app, tmp_path):
    donor, old = app / "lib/kernel_gfx1030.fatbin.zst", names(app)
    assert "own-list" in codes(fatpack.add_target(donor, "gfx1031"))
    assert names(app) == sorted([*old, "lib/kernel_gfx1031.fatbin.zst"])
    before = snapshot(app)
    assert fatpack.add_target(donor, "gfx1031").status == "nothing-to-do" and snapshot(app) == before
    shutil.copy(donor, app / "lib/kernel_gfx1032.fatbin.zst")
    with pytest.raises(fatpack.UsageError, match="exists"):
        fatpack.add_target(donor, "gfx1032")
    plain = put(tmp_path, {"k_gfx1030.fatbin": small_bundle("gfx1030")}) / "k_gfx1030.fatbin"
    assert "named-file" in codes(fatpack.add_target(plain, "gfx1031"))
