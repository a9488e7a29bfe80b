"""Starts one of the probe's modules in any interpreter, without putting our packages on its path.

Old interpreters must be able to parse this file, so that they can say that they are too old.
"""

import importlib.util
import os
import sys

OLDEST_PYTHON = (3, 10)
TOO_OLD = "too old for the probe"


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("Python " + sys.version.split()[0] + " is " + TOO_OLD)
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = importlib.util.spec_from_file_location("tokenizer_probe", os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    package = sys.modules["tokenizer_probe"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("tokenizer_probe." + sys.argv[1]).main()


if __name__ == "__main__":
    main()
