"""The forms in the corpus's open-source PTX, found without the compiler's parser."""

import re

from tests.equipment import corpus, cuda_builds

LIBRARIES = [
    (package, name)
    for package, name in cuda_builds.CORPUS
    if package == "bitsandbytes" or "_C_stable" in name
]
EXEMPT = re.compile(r"(tex|tld4|txq|su(ld|st|red|q))\..*")  # Textures.
_NO_STATEMENT = re.compile(
    r'//[^\n]*|/\*.*?\*/|"[^"\n]*"|^\s*\.(?:loc|file)\b[^\n]*', re.DOTALL | re.MULTILINE
)
# After a `;` or a brace come labels, a guard, and the form. A vector's element has a `,` or a `}` after it.
_INSTRUCTION = re.compile(
    r"(?<=[;{}])\s*(?:[\w$]+:\s+)*(?:@!?[%\w]+\s+)?([a-z][\w.:]*)(?=\s*;|\s+[^\s,}])",
)


def forms_in(text):
    return set(_INSTRUCTION.findall(_NO_STATEMENT.sub("", text)))


def forms_of(package, name):
    modules = cuda_builds.dump(corpus.file(package, name), "ptx")
    return {form for _, text in modules for form in forms_in(text.decode())}
