"""From a cohort to absolute risk, with a small nested case-control study that borrows.

The National Wilms Tumor Study followed children for relapse in two trials. A model from study 3
stands in for a published one. Half of study 4 is the cohort, and the other half is held out.
"""

import pandas as pd

import klncc

TERMS = "factor(stage) + I(histol == 2) + I(instit == 2) + age"
RELAPSE = f"Surv(edrel, rel) ~ {TERMS}"


def show(title, result):
    print(f"\n== {title} ==\n{result}")


pd.options.display.precision = 3

wilms = klncc.datasets.load_wilms()
study3, study4 = wilms[wilms["study"] == 3], wilms[wilms["study"] == 4]
cohort = study4.sample(frac=0.5, random_state=1)
held_out = study4.drop(cohort.index)

external = klncc.CoxModel.from_formula(RELAPSE, study3).fit()

# Each sampled case gets two controls, from the children still at risk on the day of the relapse.
ncc = klncc.sample_ncc(cohort, time="edrel", event="rel", controls=2, case_fraction=0.7, seed=1)
model = klncc.ConditionalLogit.from_formula(
    f"case ~ {TERMS} + strata(set)", ncc, set_time="set_time", at_risk="at_risk"
)
print(f"{ncc['set'].nunique()} sets from {len(cohort)} children; {len(held_out)} are held out.")

show("Does the external model suit these data?", model.check_external(external))

tuned = model.fit_cv(external=external).best
show("The published KL fit, with eta chosen by cross-validation", tuned.summary())

borrowed = model.fit(external=external)
show("The adaptive fit, which needs no tuning", borrowed.summary())

show("Did borrowing help?", model.compare(external=external))

fits = {"internal": model.fit(), "external": external, "tuned KL": tuned, "adaptive": borrowed}
whole_cohort = klncc.CoxModel.from_formula(RELAPSE, cohort).fit()
coefficients = {name: fit.coef for name, fit in {**fits, "whole cohort": whole_cohort}.items()}
show("Log hazard ratios", pd.DataFrame(coefficients))

test = klncc.CoxModel.from_formula(RELAPSE, held_out)
scores = pd.DataFrame({name: fit.score(test) for name, fit in fits.items()})
show("On the held-out children (higher is better)", scores.loc[["loglik", "concordance"]])

children = pd.DataFrame(
    {"stage": [1, 4], "histol": [1, 2], "instit": [1, 2], "age": [24, 60]},
    index=["stage 1, favourable, 2 years old", "stage 4, unfavourable, 5 years old"],
)
days = 3 * 365
lower, upper = borrowed.risk_interval(children, days)
risks = {
    "adaptive": borrowed.predict_risk(children, days)[days],
    "lower": lower[days],
    "upper": upper[days],
    "whole cohort": whole_cohort.predict_risk(children, days)[days],
}
show("Risk of relapse within three years, with 95% limits", pd.DataFrame(risks))
