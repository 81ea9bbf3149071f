"""Studies: datasets by variants by seeds from one file, with statistics and tables."""

from jaxids.study.conduct import StudyResult, run_study

__all__ = ["StudyResult", "run_study"]
