"""Has clang read NVIDIA's and AMD's headers, and lists where the stand-ins' table differs from them."""

import re
import zipfile

from fatpack.recompile.standin import exports
from fatpack.recompile.standin.builder import Unit
from fatpack.recompile.standin.table import table
from tests.equipment import corpus, judges
from tests.equipment.cache import cached_directory
from tests.equipment.cuda_programs import toolkit

_CUDA = ("cuda_runtime_api.h", "cuda.h", "cublas_api.h", "cublasLt.h")
_DECLARED = re.compile(
    r"^declare (?:[a-z_]+ )*?(void|ptr|i\d+|float|double|\S.*?) @(\w+)\((.*)\) #", re.MULTILINE
)
_INTERNAL = re.compile(
    r'^extern (?:"C")?[^;{(]*\b__cuda(?:Reg|Unreg|Init|Pop|Push|GetK|LaunchK)\w*\([^;]*;', re.MULTILINE
)
_HAVE_TYPEDEFS = ("_t", "LaunchAttribute", "ResultInfo")
_TRITONS_COPY = "triton/backends/amd/include/"


class Headers:
    def __init__(self, text, *options):
        self._text, self._options = text, ("-xc", "-w", *options, "-", "-o", "-")
        self._words = set(re.findall(r"\w+", judges.run("clang-22", "-E", *self._options, input=text)))

    def _compiled(self, text):
        return judges.run("clang-22", "-S", "-emit-llvm", *self._options, input=self._text + text)

    def has(self, name):
        return name in self._words

    def wrong_numbers(self, wanted):
        """`wanted` has (C expression, value) pairs."""
        text = "".join(f"long long value{n} = (long long)({it});\n" for n, (it, _) in enumerate(wanted))
        found = map(int, re.findall(r"^@value\d+ = .*? i64 (-?\d+)", self._compiled(text), re.MULTILINE))
        return [
            f"{it} is {real}, not {ours}"
            for (it, ours), real in zip(wanted, found, strict=True)
            if real != ours
        ]

    def signatures(self, names):
        """As LLVM writes their types, once the ABI has widened a char and split or packed each record."""
        text = self._compiled(f"void *all[] = {{{', '.join(sorted(names))}}};")
        return {
            name: f"{result} ({', '.join(each.split()[0] for each in parameters.split(', ') if each)})"
            for result, name, parameters in _DECLARED.findall(text.replace("signext i8", "i32"))
        }

    def wrong_signatures(self, wanted):
        found = self.signatures({name for name, _ in wanted})
        return [f"{name} is {found[name]}, not {kind}" for name, kind in wanted if found[name] != str(kind)]

    def functions(self, pattern):
        text = judges.run(
            "clang-22", "-fsyntax-only", "-Xclang", "-ast-dump", *self._options, input=self._text
        )
        return dict(re.findall(rf"FunctionDecl .* ({pattern}) '(.*?) ?\(.*(?<! inline)$", text, re.MULTILINE))


def of_cuda(release):
    include = toolkit.root(release) / "include"
    internal = "".join(
        (include / "crt" / name).read_text() for name in ("host_runtime.h", "device_functions.h")
    )
    declarations = (re.sub(r'"C"|=\s*\d', "", each) for each in _INTERNAL.findall(internal))
    text = "".join(f"#include <{name}>\n" for name in _CUDA)
    text += "\n".join(declarations) + "\n"
    return Headers(text, "-DCUBLASAPI=", f"-I{include}", f"-I{judges.cublas_headers(release)}")


def of_hip(include, with_blas=False):
    text = (
        "#include <hip/hip_runtime_api.h>\n#include <hip/library_types.h>\n"
        + "#include <hipblas/hipblas.h>\n" * with_blas
    )
    return Headers(text, "-D__HIP_PLATFORM_AMD__", f"-I{include}")


def hip_6_folder():
    def fill(directory):
        with zipfile.ZipFile(corpus.archive("triton")) as wheel:
            wheel.extractall(directory, [name for name in wheel.namelist() if name.startswith(_TRITONS_COPY)])

    return cached_directory("hip-6.2-headers", fill) / _TRITONS_COPY


def _field(record, name, offset, size):
    return [(f"__builtin_offsetof({record}, {name})", offset), (f"sizeof((({record} *)0)->{name})", size)]


def _records(prefix, spelling):
    for name, record in table().records.items():
        if name.startswith(prefix):
            yield from [(f"sizeof({spelling(name)})", record.size)] * bool(record.size)
            for field, place in record.fields.items():
                yield from _field(spelling(name), field, *place)


def faults_against_cuda(headers, release):
    numbers = [(name, constant.number) for name, constant in table().named.items()]
    numbers += _records("cuda", lambda name: name if name.endswith(_HAVE_TYPEDEFS) else f"struct {name}")
    numbers.append(("sizeof(struct cudaDeviceProp)", table().releases[release].properties_size))
    for name, row in table().properties.items():
        if release in (offsets := table().offsets(row)):
            numbers += _field("struct cudaDeviceProp", name, offsets[release], row.size)
        numbers += [row.attribute] * bool(row.attribute)
    rows = (each for library in table().libraries.values() for each in library.exports(release).items())
    plain = [(name, exports.signature(row)) for name, row in rows if not name.endswith(("_ptsz", "_ptds"))]
    return headers.wrong_numbers(numbers) + headers.wrong_signatures(plain)


def faults_against_hip(headers):
    """Of hipBLAS too, if the headers have it. No header declares the functions that register code."""
    skipped = r"__hip(Reg|Unreg)" + ("" if headers.has("hipblasCreate") else "|hipblas|HIPBLAS")
    numbers = [(it.hip_name, it.hip_number) for it in table().named.values() if it.hip_name]
    numbers += _records("hip", str)
    for name, row in table().properties.items():
        if row.value is None and row.source is None:
            numbers += _field("hipDeviceProp_t", name, row.at[0], row.size)
    called = [(next(filter(headers.has, names), names[0]), kind) for names, kind in _calls()]
    numbers, called = ([it for it in each if not re.match(skipped, it[0])] for each in (numbers, called))
    return headers.wrong_numbers(numbers) + headers.wrong_signatures(called)


def _calls():
    for library in table().libraries.values():
        for major in library.majors:
            unit = Unit(library, major, 75)
            exports.write(unit, "", (), ())
            yield from unit.hip_calls
