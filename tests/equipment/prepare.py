"""Install the judges and download the corpus, so that no test pays for it."""

from tests.equipment import corpus, hazards, judges

if __name__ == "__main__":
    judges.install_debian_tools()
    hazards.runner()
    judges.hip_runtime()
    judges.device_libraries()
    judges.spirv_translator()
    judges.older_cuobjdump()
    judges.nvprune()
    judges.cublas_headers(12)
    judges.cublas_headers(13)
    for name in (*corpus.names("ci"), *corpus.names("lists")):
        corpus.tree(name)
