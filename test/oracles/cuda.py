"""Checks the CUDA device with no GPU: against real NVRTCs, and a stand-in for the driver."""

import ctypes.util
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

STAND_IN = Path("_build/default/test/cuda").resolve()
PACKAGES = Path(sysconfig.get_path("purelib"), "nvidia")
NVRTC = {"11.8": PACKAGES / "cuda_nvrtc/lib", "13.0": PACKAGES / "cu13/lib"}
BOTH = list(NVRTC)


def attempt(cache, *scenarios, nvrtc=("11.8",), driver=13000, card=90, planted="", given=None):
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, [STAND_IN, *(NVRTC[v] for v in nvrtc)])),
        "XDG_CACHE_HOME": str(cache),
        "STAND_IN_VERSION": str(driver),
        "STAND_IN_CARD": str(card),
        "STAND_IN_FAILS": planted,
    }
    command = [STAND_IN / "scenarios.exe", *scenarios]
    return subprocess.run(
        command, env=environment, input=given, capture_output=True, encoding="latin-1", timeout=300
    )


def works(*arguments, **machine):
    run = attempt(*arguments, **machine)
    assert (run.returncode, run.stderr) == (0, ""), (arguments, machine, run.stderr)


def fails(saying, *arguments, **machine):
    run = attempt(*arguments, **machine)
    assert run.returncode == 2 and all(part in run.stderr for part in saying), (saying, run.stderr)


def entries(cache):
    return [*cache.glob("nx_array/kernels/*")]


def check_contexts_and_idle_blocks(cache):
    works(cache, "round_trip", "fill_cache", "add")


def check_a_device_from_another_process(cache):
    works(cache, "receive_device", given=attempt(cache, "send_device").stdout)


def check_the_texts_compile(cache):
    texts = ["casts", "records", "operations", "walks", "reductions", "user_kernels"]
    texts += ["maths", "rows", "indexing"]
    works(cache, *texts, nvrtc=["11.8"], card=89)
    works(cache, *texts, nvrtc=["13.0"], card=90)


def check_errors_of_set_up(cache):
    for planted in ["cuDevicePrimaryCtxRetain 46", "cuMemAlloc_v2 3", "cuModuleLoadData 200"]:
        for scenario in ["add", "strided_copy"]:
            fails(["Sys_error", f"error {planted.split()[1]}"], cache, scenario, planted=planted)
    fails(["Sys_error", "error 209", "NVRTC"], cache, "add", planted="cuModuleGetFunction 209")
    assert not entries(cache)
    fails(["Lost", "error 700"], cache, "add", planted="cuLaunchKernel 700")


def check_no_nvrtc(cache):
    works(cache, "count", "round_trip", nvrtc=[])
    for scenario in ["add", "strided_copy"]:
        fails(["Sys_error", "NVRTC", "found none", "Install"], cache, scenario, nvrtc=[])
    works(cache, "add")
    works(cache, "add", nvrtc=[])


def check_a_suitable_nvrtc_is_chosen(cache):
    works(cache, "add", nvrtc=BOTH, driver=12040)
    works(cache, "add", nvrtc=BOTH, card=70)
    works(cache, "add", nvrtc=BOTH, card=100)
    works(cache, "add", nvrtc=["11.8"], card=88)


def check_none_is_suitable(cache):
    fails(["Sys_error", "CUDA 12.4", "13.0 (sm_75"], cache, "add", nvrtc=["13.0"], driver=12040)
    fails(["Sys_error", "sm_70", "13.0 (sm_75"], cache, "add", nvrtc=["13.0"], card=70)
    fails(["Sys_error", "sm_100", "11.8 (sm_35 to sm_90)"], cache, "add", card=100)
    assert not entries(cache)


def check_a_cubin_that_does_not_load_is_rebuilt(cache):
    works(cache, "add", nvrtc=["13.0"])
    works(cache, "add", nvrtc=BOTH, driver=12040)
    works(cache, "add", nvrtc=[], driver=12040)


def main():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return print("cuda: skipped, since PyPI has these NVRTCs only for Linux on x86-64")
    checks = [
        check_contexts_and_idle_blocks,
        check_a_device_from_another_process,
        check_the_texts_compile,
        check_errors_of_set_up,
    ]
    if ctypes.util.find_library("nvrtc") or Path("/usr/local/cuda/lib64/libnvrtc.so").exists():
        print("cuda: skipped the choice of an NVRTC, since the system has one of its own")
    else:
        checks += [
            check_no_nvrtc,
            check_a_suitable_nvrtc_is_chosen,
            check_none_is_suitable,
            check_a_cubin_that_does_not_load_is_rebuilt,
        ]
    for check in checks:
        with tempfile.TemporaryDirectory() as cache:
            check(Path(cache))
    print(f"cuda: {len(checks)} passed, 0 failed")


if __name__ == "__main__":
    main()
