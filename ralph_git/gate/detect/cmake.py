"""The usual way to build and test a CMake project."""

import re

_TESTS_OPTION = re.compile(
    r'(?i)\boption\(\s*((?:[a-z0-9]+_)?(?:BUILD_|ENABLE_|WITH_)?TEST(?:S|ING)?)\s+"[^"]*"\s*(OFF\s*)?\)'
)


def command(manifest: str) -> str:
    """Turn the tests on, if an option has them off."""
    match = _TESTS_OPTION.search(manifest)
    option = f" -D{match[1]}=ON" if match else ""
    return (
        f"cmake -B build/checks{option} && cmake --build build/checks -j 4"
        " && ctest --test-dir build/checks --output-on-failure"
    )
