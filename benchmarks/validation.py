"""Time `validate` on a cohort of a million, on one thread."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import klncc
from benchmarks.simulations.validation import HORIZON, MODELS, OUTCOME, Design, cohort, sampled

FORMULA = "Surv(time, event) ~ age + sex + marker"


def main() -> None:
    rng = np.random.default_rng(0)
    people, others = cohort(1_000_000, rng), cohort(20_000, rng)
    own, outside = (klncc.CoxModel.from_formula(FORMULA, d).fit() for d in (people, others))
    deaths = klncc.CoxModel.from_formula("Surv(time, died) ~ age + sex", others).fit()
    design, died = sampled(people, Design(controls=1), rng, **OUTCOME), {"competing_event": "died"}
    competing = {**OUTCOME, **died, "competing": deaths}
    jobs = {
        "two columns of risks": (MODELS, people, OUTCOME | died),
        "the same, in a 1:1 sample": (MODELS, design, died),
        "a fit to other people": ({"fit": outside}, people, OUTCOME),
        "the same, with a competing fit": ({"fit": outside}, people, competing),
        "a fit to these people, refitted in 10 folds": ({"fit": own}, people, OUTCOME),
    }
    print("| what is judged | seconds |\n|---|--:|")
    for name, (models, data, options) in jobs.items():
        start = time.perf_counter()
        klncc.validate(models, data, HORIZON, **options)
        print(f"| {name} | {time.perf_counter() - start:.1f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
