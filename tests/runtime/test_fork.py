"""Forks made from Python and from C, and other libraries that share our OpenMP runtime."""

import ctypes.util
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from harness import python

import cykernels
from cykernels._runtime import threads

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc"),
    pytest.mark.skipif("serial" in threads.openmp_runtime(), reason="needs OpenMP"),
]

PRELUDE = """
    import ctypes, os, signal, numpy as np
    x = np.ones((512, 8000), "f4")

    def in_child(function, fork=os.fork):
        if (child := fork()) == 0:
            signal.alarm(60)  # only to end a hang
            os.write(1, f"{function()} ".encode())
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    def threads_in_a_call():
        import cykernels as ck
        assert (ck.softmax(x) == ck.softmax(x[0])).all()
        return ck.get_num_threads(), len(os.listdir("/proc/self/task"))

    def after_asking_for_two():
        import cykernels as ck
        ck.set_num_threads(2)
        return threads_in_a_call()
"""


def run(code, **environment):
    return python(PRELUDE + code, OPENBLAS_NUM_THREADS="1", **environment)


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"], ids=["Python", "C"])
def test_a_child_has_one_thread_until_it_asks_for_more(fork):
    printed = run(f"""
    assert after_asking_for_two() == (2, 2)
    in_child(threads_in_a_call, {fork})
    in_child(after_asking_for_two, {fork})
    in_child(lambda: after_asking_for_two() and in_child(after_asking_for_two, {fork}), {fork})
    print(threads_in_a_call()[0])
    """)
    assert printed == "(1, 1) (2, 2) (2, 2) None 2"


@pytest.mark.skipif("GNU" not in threads.openmp_runtime(), reason="needs GNU OpenMP")
def test_a_child_that_inherited_anothers_threads_keeps_to_one():
    printed = run("""
    nothing = ctypes.CDLL(None).getpid
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
    in_child(after_asking_for_two)
    in_child(lambda: after_asking_for_two() and in_child(after_asking_for_two))
    """)
    assert printed == "(1, 1) (1, 1) None"


@pytest.mark.skipif("GNU" not in threads.openmp_runtime(), reason="needs GNU OpenMP")
def test_import_changes_no_setting_of_openmp():
    def settings(load):
        return run(f"\n    os.dup2(1, 2); {load}", OMP_DISPLAY_ENV="verbose")

    def spin_count(text):
        return [line for line in text.splitlines() if "SPINCOUNT" in line or "WAIT_POLICY" in line]

    alone = spin_count(settings('ctypes.CDLL("libgomp.so.1")'))
    assert alone
    assert spin_count(settings("import cykernels")) == alone


@pytest.mark.skipif("GNU" not in threads.openmp_runtime(), reason="needs GNU OpenMP")
@pytest.mark.skipif(not ctypes.util.find_library("omp"), reason="needs LLVM's libomp")
def test_llvms_runtime_under_gnus_name(tmp_path):
    show = "print(open('/proc/self/maps').read())"
    maps = python(f"import ctypes; ctypes.CDLL({ctypes.util.find_library('omp')!r}); {show}")
    (tmp_path / "libgomp.so.1").symlink_to(next(w for w in maps.split() if "/libomp" in w))
    code = """
    import cykernels
    print(cykernels._runtime.threads.openmp_runtime().split()[0], flush=True)
    in_child(after_asking_for_two)
    after_asking_for_two()
    in_child(after_asking_for_two)
    in_child(after_asking_for_two)
    """
    assert run(code, LD_LIBRARY_PATH=str(tmp_path)) == "LLVM\n(2, 2) (2, 2) (2, 2)"
    as_after_sklearn = run(code, LD_LIBRARY_PATH=str(tmp_path), KMP_INIT_AT_FORK="FALSE")
    assert as_after_sklearn == "LLVM\n(1, 1) (1, 1) (1, 1)"


@pytest.mark.peers
@pytest.mark.parametrize("modules", ["cykernels, torch", "torch, cykernels"])
def test_pytorch_works_in_a_child(modules):
    pytest.importorskip("torch")
    printed = run(f"""
    import {modules}
    torch.set_num_threads(2)
    after_asking_for_two()
    in_child(lambda: int(torch.from_numpy(x).sum()))
    """)
    assert printed == str(512 * 8000)


APP = """
import numpy as np, cykernels as ck
x = np.ones((512, 8000), "f4")
ck.set_num_threads(2)
ck.softmax(x)

def application(environ, start_response):
    default = ck.get_num_threads()
    alone = ck.softmax(x)
    ck.set_num_threads(2)
    answer = default, ck.get_num_threads(), np.array_equal(ck.softmax(x), alone)
    start_response("200 OK", [])
    return [str(answer).encode()]
"""


@pytest.mark.peers
def test_a_uwsgi_worker_answers(tmp_path):
    program = Path(sys.executable).with_name("uwsgi")
    if not program.exists():
        pytest.skip("needs uwsgi")
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--master", "--processes=2", "--die-on-term", "--need-app", "--wsgi-file=app.py"]
        options += [f"--http-socket=fd://{listener.fileno()}", f"--home={sys.prefix}"]
        options += [f"--pythonpath={os.path.dirname(cykernels.__path__[0])}"]
        server = subprocess.Popen([program, *options], cwd=tmp_path, pass_fds=[listener.fileno()])
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60) as reply:
                assert reply.read() == b"(1, 2, True)"
        finally:
            server.terminate()
            server.wait()
