"""How well predicted risks hold at a horizon, in a cohort or in a sample that stands for one."""
