"""A module that launches kernels, and what a run did with the cache."""

# Tensors would cost an import of torch in each of these many runs.
KERNEL = """
import cuda.tile as ct

SCALE = 2

def helper(tile):
    return tile + 1

@ct.kernel
def scaled(out):
    ct.store(out, (0,), helper(ct.arange(16, dtype=ct.int32)) * SCALE)

@ct.kernel
def checked(out):
    ct.assert_(ct.load(out, (0,), (16,)) > 0)

class Array:
    __cuda_array_interface__ = dict(shape=(16,), typestr="<i4", data=(4096, False), version=3)

def launch(kernel=scaled):
    ct.launch(0, (1,), kernel, (Array(),))
"""


def built_and_hit(ran):
    assert ran.code == 0, ran.output
    return ran.record["compile"]["compiled"], ran.record["compile"]["cache_hits"]


def entries(project):
    return list((project.path.parent / "cache").glob("*/??/*"))


#: For three workers, which launch one kernel together. `ready` must hold one file at the start.
AT_ONCE = """
import kernel

@pytest.mark.parametrize("i", range(3))
def test_a(i):
    open(f"ready/{i}", "w")
    while len(os.listdir("ready")) < 4:
        time.sleep(0.001)
    kernel.launch()
"""
