"""Runs generated kernels on a GPU and in the interpreter, and compares the results.

What cuTile refuses to build for this GPU is left out, and counted.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import cuda.tile as ct
import numpy as np
import torch

from differential.catalogue import RECORDED_SEED, families
from differential.values import bits_of


def both_ways(case, seed):
    arguments = [each.cuda() for each in case.arguments(seed)]
    try:
        ct.launch(torch.cuda.current_stream(), case.grid, case.kernel(), tuple(arguments))
    except ct.TileError as error:
        return str(error).strip().partition("\n")[0]
    return bits_of(arguments[-1]).ravel(), case.interpreted(seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=RECORDED_SEED)
    parser.add_argument("--record", metavar="FILE.npz", help="keep the GPU's results for the tests")
    parser.add_argument("--verbose", action="store_true", help="name what is left out, and why")
    options = parser.parse_args()
    recorded, wrong = {}, 0
    torch.set_num_threads(1)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        started = {
            family: [(case, pool.submit(both_ways, case, options.seed)) for case in cases]
            for family, cases in families(options.seed).items()
        }
        for family, cases in started.items():
            ran = exact = 0
            for case, future in cases:
                if isinstance(results := future.result(), str):
                    if options.verbose:
                        print(f"  left out {case.name}: {results}")
                    continue
                recorded[case.name] = results[0]
                ran, exact = ran + 1, exact + (not case.distances(*results).any())
                if disagreement := case.disagreement(options.seed, *results):
                    print(f"  {disagreement}")
                    wrong += 1
            print(f"{family}: {ran} of {len(cases)} ran, {exact} bit for bit", flush=True)
    if options.record:
        sizes = [each.nbytes for each in recorded.values()]
        content = np.concatenate([each.view(np.uint8) for each in recorded.values()])
        np.savez_compressed(options.record, names=list(recorded), sizes=sizes, content=content)
    print(f"On {torch.cuda.get_device_name()}, {wrong} of {len(recorded)} are out of bounds.")
    return 1 if wrong or not recorded else 0


if __name__ == "__main__":
    sys.exit(main())
