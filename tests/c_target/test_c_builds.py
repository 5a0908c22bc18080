"""The generated C inside other people's builds."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tablewright as tw
from synthetic_models import assert_agree, random_model, random_rows
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

ROOT = Path(__file__).parents[2]
FIRST = random_model(1, "softmax", 3, slopes=True, n_grids=10, n_trees=10, depth=3)
SECOND = random_model(2, "logit", n_trees=10, depth=9)
N_ROWS, N_THREADS = 700, 4

# Each thread scores every row with both models, on a stack as small as musl's. It is valid C and C++.
TWO_MODELS = """
#include <pthread.h>
#include <stdio.h>
#include "first.h"
#include "second.h"
enum { ROWS = 700, THREADS = 4 };
static double rows[ROWS * FIRST_N_FEATURES];
static double out[THREADS][ROWS * (FIRST_PREDICTION_SIZE + FIRST_CONTRIBUTIONS_SIZE + SECOND_PREDICTION_SIZE)];
static void *work(void *results) {
    double *next = (double *)results;
    first_predict_batch(rows, ROWS, next);
    first_contributions_batch(rows, ROWS, next += ROWS * FIRST_PREDICTION_SIZE);
    next += ROWS * FIRST_CONTRIBUTIONS_SIZE;
    second_predict_batch(rows, ROWS - 10, next);
    second_predict_batch(rows + (ROWS - 10) * SECOND_N_FEATURES, 10, next + ROWS - 10);
    return NULL;
}
int main(void) {
    pthread_t threads[THREADS];
    pthread_attr_t small;
    if (fread(rows, sizeof rows, 1, stdin) != 1 || pthread_attr_init(&small)) return 1;
    pthread_attr_setstacksize(&small, 128 * 1024);
    for (int i = 0; i < THREADS; i++) pthread_create(threads + i, &small, work, out[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return fwrite(out, sizeof out, 1, stdout) != 1;
}
"""
SANITIZERS = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_models")
    tw.export_c(FIRST, folder, "first", outputs=["prediction", "contributions"])
    tw.export_c(SECOND, folder, "second")
    (folder / "main.c").write_text(TWO_MODELS)
    return folder


def run(command, folder, **options):
    return subprocess.run(command.split(), cwd=folder, capture_output=True, check=False, **options)


@pytest.mark.parametrize(
    ("compiler", "runner"),
    [
        (f"gcc -std=c99 {SANITIZERS}", ""),
        (f"clang -std=c99 {SANITIZERS}", ""),
        ("gcc -std=c99 -O3 -march=native", ""),
        ("clang -std=c99 -O3 -march=native", ""),
        (f"clang -std=c99 -march=native {SANITIZERS}", ""),
        ("clang -std=c99 -O1 -fgnuc-version=0", ""),  # plain C99, with no vector types
        ("g++ -x c++ -O2 -march=native", ""),
        ("gcc -std=c99 -O0", ""),
        ("g++ -x c++ -O1", ""),
        ("aarch64-linux-gnu-gcc -std=c99 -O2 -static", "qemu-aarch64"),
    ],
)
def test_two_models_in_one_program_from_several_threads(folder, compiler, runner):
    built = run(f"{compiler} -Wall -Wextra -Werror -pedantic main.c first.c second.c -o program -lm -pthread", folder)
    assert built.returncode == 0, built.stderr.decode()
    rows = np.ascontiguousarray(FIRST.encode(random_rows(FIRST.features, N_ROWS)))
    done = run(f"{runner} ./program", folder, input=rows.tobytes())
    assert done.returncode == 0, done.stderr.decode()
    parts = (FIRST.predict(rows), FIRST.contributions(rows).values, SECOND.predict(rows))
    assert_agree(np.frombuffer(done.stdout), np.tile(np.concatenate([part.ravel() for part in parts]), N_THREADS))


# Scores on a stack that was filled with ones, and prints how much of it was touched and how much was promised.
STACK_PROBE = """
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include "model.h"
static double rows[600 * MODEL_N_FEATURES];
static const char *reasons[600 * MODEL_REASONS_SIZE];
static char stack[1 << 20] __attribute__((aligned(4096))), *top, *lowest = stack;
static void *work(void *unused) {
    top = __builtin_frame_address(0);
    model_reasons_batch(rows, 600, reasons);
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_attr_t lent;
    pthread_attr_init(&lent);
    pthread_attr_setstack(&lent, memset(stack, 1, sizeof stack), sizeof stack);
    pthread_create(&thread, &lent, work, NULL);
    pthread_join(thread, NULL);
    while (*lowest == 1) lowest++;
    printf("%d %d", (int)(top - lowest), MODEL_STACK_BYTES);
}
"""


def test_reasons_with_refusal_keep_to_the_stack_that_the_header_states(tmp_path):
    # Few features give reasons, but all are checked, so the two sums fill the stack in different ways.
    features = tuple(NumericFeature(f"x{n}", np.linspace(0.1, 0.9, 300)) for n in range(44))
    table = GridTable((Axis(0, np.arange(302, dtype=np.int32) // 151),), (Channel(0),), np.array([[0.0], [1.0]]))
    model = tw.Model(
        features, TableSum(np.ones(1), (table,)), "logit", Record(objective="synthetic", source="synthetic")
    )
    card = tw.scorecard(model.with_reference(np.random.default_rng(0).random((200, 44))), unknown="refuse")
    tw.export_c(card, tmp_path, outputs="reasons")
    (tmp_path / "main.c").write_text(STACK_PROBE)
    assert run("gcc -O1 main.c model.c -o probe -lm -pthread -Wl,-z,now", tmp_path).returncode == 0
    touched, promised = map(int, run("./probe", tmp_path).stdout.split())
    assert promised / 2 < touched <= promised


def test_cxx_links_against_the_c_object(folder):
    assert run("gcc -c first.c second.c", folder).returncode == 0
    assert run("g++ -x c++ main.c -x none first.o second.o -o mixed -pthread", folder).returncode == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_stops_the_build(folder, compiler, flag):
    assert b"-fno-fast-math" in run(f"{compiler} {flag} -fsyntax-only second.c", folder).stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_binning_the_gates_and_the_transpose_are_vectorised(folder, compiler):
    assembly = run(f"{compiler} -O3 -g -S -o - second.c", folder).stdout.decode("latin-1")
    lines = (folder / "second.c").read_text().splitlines()
    vector_logic = re.compile(r"\s(v?(pxor|pand|xorps|andps)\s|(eor|and|bsl|bit|bif)\s+v\d)")
    pieces = re.split(r"\.loc\s+\d+ (\d+)", assembly)
    vectorised = [
        lines[int(n) - 1] for n, code in zip(pieces[1::2], pieces[2::2], strict=True) if vector_logic.search(code)
    ]
    for statement in ("bucket ^=", "target[w] = off[w]", "SWAP(b0, b4"):
        assert any(statement in line for line in vectorised), statement


def test_there_is_no_writable_data_and_no_call_beyond_libm_and_string_h(folder):
    assert run("gcc -O2 -fPIC -fno-stack-protector -c first.c", folder).returncode == 0
    symbols = [line.split()[-2:] for line in run("nm first.o", folder).stdout.decode().splitlines()]
    assert not [name for kind, name in symbols if kind in "BbDdCGgSs"]
    assert {name for kind, name in symbols if kind == "U"} <= {"exp", "memcpy", "memmove", "memset", "strcmp"}
    assert all(name.startswith("first_") for kind, name in symbols if kind in "TR")


@pytest.mark.parametrize(("model", "outputs"), [(FIRST, "prediction"), (SECOND, ["prediction", "raw"])])
def test_a_header_from_another_export_stops_the_build(tmp_path, model, outputs):
    tw.export_c(model, tmp_path / "old", outputs=outputs)
    tw.export_c(SECOND, tmp_path)
    shutil.copy(tmp_path / "old" / "model.h", tmp_path)
    assert b"belongs to another model" in run("gcc -fsyntax-only model.c", tmp_path).stderr


def test_the_service_example_builds_with_cmake_and_scores_lines(tmp_path):
    model = random_model(3, "logit")
    tw.export_c(model, tmp_path)
    for step in (f"-S {ROOT / 'docs/examples/c_service'} -B build -DMODEL_DIR={tmp_path}", "--build build"):
        assert run(f"cmake {step}", tmp_path).returncode == 0
    lines = "41\t52000.5\t-9\tZürich\t10\tyes\t\n\t\t\t\t\t\t\nforty\t1\t1\ta\t1\tno\t1\n1\t2\n"
    first, empty, misspelt, short = run("build/score_service", tmp_path, input=lines.encode()).stdout.splitlines()
    expected = model.predict([[41, 52000.5, -9, "Zürich", 10, "yes", None], [None] * 7])
    assert_agree(np.array([float(first), float(empty)]), expected)
    assert misspelt == b"error: age is not a number"
    assert short == b"error: expected 7 fields"
