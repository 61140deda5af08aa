"""The stages that each command runs, and in which order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from tidegate.config.options import Options, Retake
from tidegate.config.project import Definition, read_definition
from tidegate.engine import marts, stages
from tidegate.engine.deliveries import file_of, find_delivery, look
from tidegate.errors import BadConfig, NoSuchBatch
from tidegate.stores.batch import Batch
from tidegate.stores.manifests import Delivery
from tidegate.stores.summary import STAGES, Stage, Summary

Action = Stage | Literal["run", "replay"]
Steps = dict[Stage, Callable[[Batch], Summary]]


@dataclass(frozen=True)
class Command:
    action: Action
    name: str
    options: Options = field(default_factory=Options)
    pod: int | None = None
    """Of those that read slices side by side."""
    again: bool = False
    """Do the work anew, by today's files, though it was done."""
    rejects_by: str | None = None
    changes_by: str | None = None
    retake: Retake | None = None
    """For an undo, a rebuild or an erasure, whose failure is not that of a batch."""
    work: Callable[..., Summary] | None = None
    """What an erasure or a sweep does, given the arguments of a rebuild."""
    if_new: bool = False
    """For a look, which is then repeated until there is a file."""
    files: str | None = None
    """The numbers of the run's files to work on, if not all."""

    @cached_property
    def is_mart(self) -> bool:
        return self.action in ("build", "publish") or (
            self.action in ("run", "validate") and marts.is_mart(self.name)
        )

    @property
    def stages(self) -> tuple[Stage, ...]:
        if self.action == "run":
            return marts.STAGES if self.is_mart else STAGES
        return STAGES[1:] if self.action == "replay" else (self.action,)

    @cached_property
    def _definition(self) -> Definition:
        return read_definition(Path.cwd(), self.name)

    @property
    def may_validate_in_sql(self) -> bool:
        """A load goes by the suite that its batch keeps, so that of today's files tells only for a run."""
        if self.action == "run" and not self.is_mart:
            with suppress(BadConfig):  # which `steps` reports
                return any(table.suite().of_table for table in self._definition.tables())
        return self.is_mart or self.action not in ("transform", "validate")

    def steps(self) -> Steps:
        """A wrong file or option is refused here, before any store is opened."""
        if self.is_mart:
            return marts.steps(self.name, self.stages, self.options)
        if self.retake:
            return self._retake(self.retake)
        if self.action == "look":
            everything = self.options.full_refresh
            return {
                "look": partial(look, definition=self._definition, everything=everything, if_new=self.if_new)
            }
        again = self.again or self.rejects_by is not None or self.changes_by is not None
        is_replay = again and "transform" in self.stages
        replay = stages.Replay(self._definition, self.rejects_by, self.changes_by) if is_replay else None
        steps: Steps = {
            "extract": self._extract,
            "transform": partial(stages.transform, replay=replay),
            "validate": stages.validate,
            "load": partial(stages.load, again=again),
        }
        if "extract" in self.stages:
            self.options.window(self._definition.pipeline())
        if self.action == "run":
            from tidegate.engine.head_start import HeadStart

            steps = HeadStart(self._definition, self.options).steps()
        return {stage: steps[stage] for stage in self.stages}

    def delivery(self, batch: Batch) -> Delivery | None:
        """The files that the batch stands for, each of which is a batch of its own."""
        if self.files is not None:
            if not (delivery := batch.read(Delivery)):
                raise NoSuchBatch(batch.pipeline, batch.id)
            return delivery
        if self.is_mart or self.retake or self.action == "look":
            return None
        if "extract" not in self.stages:
            return batch.read(Delivery)
        if not self._definition.source_model.batch_per_file or file_of(batch):
            return None
        return find_delivery(batch, self._definition, everything=self.options.full_refresh)

    def _retake(self, asked: Retake) -> Steps:
        from tidegate.engine.rebuild import rebuild, undo

        if marts.is_mart(self.name):
            raise BadConfig(f"{self.name} is a mart, and has no batches. Run `tidegate run {self.name}`.")
        asked.check()
        work = self.work or (undo if self.action == "undo" else rebuild)
        return {self.stages[0]: partial(work, definition=self._definition, asked=asked)}

    def _extract(self, batch: Batch) -> Summary:
        from tidegate.engine.extract import extract, extract_slices

        if self.pod is None:
            return extract(batch, self._definition, self.options)
        return extract_slices(batch, self._definition, self.options, self.pod)
