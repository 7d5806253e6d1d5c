"""An ordinary user of rocRAND, to be run on the mock GPU: `rocrand_client.py LIBRARY REQUESTS`.

REQUESTS is a JSON list of `rocrand.Request`s. Each gets a line: rocRAND's status, and the output in hex.
"""

import json
import sys
from ctypes import (
    CDLL,
    byref,
    c_double,
    c_float,
    c_size_t,
    c_uint16,
    c_uint64,
    c_void_p,
    create_string_buffer,
)

GENERATORS = {"xorwow": 401, "mrg32k3a": 402, "mtgp32": 403, "philox": 404, "sobol32": 501, "sobol64": 504}
HALF_MEAN, HALF_DEVIATION = c_uint16(0x3400), c_uint16(0x3E00)  # 0.25 and 1.5
# The end of each function's name -> the size of one result, and the distribution's parameters.
DISTRIBUTIONS = {
    "": (4, ()),
    "_char": (1, ()),
    "_short": (2, ()),
    "_uniform": (4, ()),
    "_uniform_double": (8, ()),
    "_uniform_half": (2, ()),
    "_normal": (4, (c_float(0.25), c_float(1.5))),
    "_normal_double": (8, (c_double(0.25), c_double(1.5))),
    "_normal_half": (2, (HALF_MEAN, HALF_DEVIATION)),
    "_log_normal": (4, (c_float(0.25), c_float(1.5))),
    "_log_normal_double": (8, (c_double(0.25), c_double(1.5))),
    "_log_normal_half": (2, (HALF_MEAN, HALF_DEVIATION)),
    "_poisson": (4, (c_double(37.5),)),
}
DEVICE_TO_HOST = 2


def require(status):
    if status:
        raise RuntimeError(f"a call failed with status {status}")


def generate(hip, rocrand, generator, distribution, count, seed, offset, misalignment):
    width, parameters = DISTRIBUTIONS[distribution]
    handle, buffer, result = c_void_p(), c_void_p(), create_string_buffer(count * width)
    require(hip.hipMalloc(byref(buffer), c_size_t((misalignment + count) * width)))
    output = c_void_p(buffer.value + misalignment * width)
    require(rocrand.rocrand_create_generator(byref(handle), GENERATORS[generator]))
    if not generator.startswith("sobol"):
        require(rocrand.rocrand_set_seed(handle, c_uint64(seed)))
    if generator != "mtgp32":
        require(rocrand.rocrand_set_offset(handle, c_uint64(offset)))
    status = getattr(rocrand, f"rocrand_generate{distribution}")(handle, output, c_size_t(count), *parameters)
    require(hip.hipMemcpy(result, output, c_size_t(len(result)), DEVICE_TO_HOST))
    require(rocrand.rocrand_destroy_generator(handle))
    require(hip.hipFree(buffer))
    return status, result.raw


if __name__ == "__main__":
    libraries = CDLL(None), CDLL(sys.argv[1])
    for request in json.loads(sys.argv[2]):
        status, output = generate(*libraries, **request)
        print(status, output.hex(), flush=True)
