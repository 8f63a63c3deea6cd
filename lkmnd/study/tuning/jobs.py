"""A job whose model has other settings than the study lists it with."""

from dataclasses import dataclass

from lkmnd.study.jobs import Job
from lkmnd.study.study_models import StudyModel


@dataclass(frozen=True)
class TunedJob(Job):
    """It is scheduled, and fails, as its listed model, but trains ``variant``."""

    variant: StudyModel

    @classmethod
    def of(cls, job: Job, variant: StudyModel) -> "TunedJob":
        return cls(job.model, job.training, job.repeat, job.tests, variant)


def model_to_train(job: Job, listed: StudyModel) -> StudyModel:
    """The model with the settings that a job trains."""
    return job.variant if isinstance(job, TunedJob) else listed
