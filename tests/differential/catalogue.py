"""All the cases."""

from differential import elementwise, structural

#: That of the results which the tests hold.
RECORDED_SEED = 1


def families(seed):
    made = {
        "integers": elementwise.integers(),
        "floats": elementwise.floats(),
        "conversions": elementwise.conversions(),
        "shapes": structural.shapes(),
        "accesses": structural.accesses(),
        "folds": structural.folds(),
        "products": structural.products(),
        "atomics": structural.atomics(),
        "programs": structural.programs(seed),
    }
    return {family: list(cases) for family, cases in made.items()}
