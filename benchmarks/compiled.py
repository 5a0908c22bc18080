"""Our C, tl2cgen's and lleaves' as shared libraries with the same two entry points, so that C calls them all."""

import ctypes
import hashlib
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tl2cgen
import treelite

import tablewright as tw

COMPILER = ("gcc", "-O3", "-march=native", "-shared", "-fPIC")
_ROOT = Path(__file__).parents[1]
_BUILT = _ROOT / "build" / "benchmarks"  # the peers are slow to build, so they are kept, named by their model's hash
_LLEAVES_ENVIRONMENT = _ROOT / ".venv-lleaves"  # lleaves needs an older llvmlite than numba does

_ENTRY_POINTS = """
#include <stddef.h>
%s
void batch(double *rows, size_t n, size_t width, double *out, size_t size) { SCORE(rows, n, out); }
void singly(double *rows, size_t n, size_t width, double *out, size_t size) {
    for (size_t i = 0; i < n; i++) { SCORE(rows + i * width, 1, out + i * size); }
}
"""
_OURS = '#include "model.h"\n#define SCORE model_%s_batch'
_LLEAVES = "void forest_root(double *, double *, int, int);\n#define SCORE(x, n, out) forest_root(x, out, 0, n)"
_TL2CGEN = """#include "header.h"
static void score(const double *x, size_t n, size_t width, double *out) {
    union Entry entries[width];
    for (size_t i = 0; i < n; i++, x += width) {
        for (size_t j = 0; j < width; j++) {
            if (x[j] != x[j]) entries[j].missing = -1; else entries[j].fvalue = x[j];
        }
        out[i] = 0;
        predict(entries, 1, out + i);
    }
}
#define SCORE(x, n, out) score(x, n, width, out)"""


@dataclass(frozen=True)
class Library:
    handle: ctypes.CDLL

    def call(self, entry: str, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """`entry` is "batch" or "singly". Both arrays are row-major doubles."""
        counts = map(ctypes.c_size_t, (*rows.shape, out[0].size))
        n_rows, width, size = counts
        getattr(self.handle, entry)(
            ctypes.c_void_p(rows.ctypes.data), n_rows, width, ctypes.c_void_p(out.ctypes.data), size
        )
        return out[: len(rows)]


def our_library(model: tw.Model, output: str = "prediction", flags: tuple[str, ...] = ()) -> Library:
    with tempfile.TemporaryDirectory() as folder:
        source = tw.export_c(model, folder, outputs=[output])
        return Library(
            ctypes.CDLL(_link(Path(folder), _OURS % output.replace("prediction", "predict"), source, *flags))
        )


def build_tl2cgen(folder: Path) -> Path:
    model = treelite.frontend.load_lightgbm_model(folder / "model.txt")
    tl2cgen.generate_c_code(model, folder, {"quantize": 1})
    return _link(folder, _TL2CGEN, *folder.glob("*.c"))


def build_lleaves(folder: Path) -> Path:
    python = _LLEAVES_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", _LLEAVES_ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "lleaves==1.3.0", "llvmlite<0.45"], check=True)
    script = "import lleaves; lleaves.Model('model.txt').compile(cache='model.o')"
    subprocess.run([python, "-c", script], cwd=folder, check=True)
    return _link(folder, _LLEAVES, folder / "model.o")


def peer_library(build, lightgbm_text: str) -> Library:
    kept = _BUILT / f"{build.__name__}-{hashlib.sha256(lightgbm_text.encode()).hexdigest()[:16]}.so"
    if not kept.exists():
        _BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.txt").write_text(lightgbm_text)
            shutil.move(build(Path(folder)), kept)
    return Library(ctypes.CDLL(kept))


def _link(folder: Path, prelude: str, *parts: Path | str) -> Path:
    (folder / "entry.c").write_text(_ENTRY_POINTS % prelude)
    subprocess.run([*COMPILER, "entry.c", *parts, "-o", "library.so", "-lm", "-Wl,-z,notext"], cwd=folder, check=True)
    return folder / "library.so"
