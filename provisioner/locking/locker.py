"""Locks one target: searches, and then words the answer and builds the lock."""

from __future__ import annotations

from dataclasses import replace

from provisioner._base.events import Reporter
from provisioner.distributions.sources import Sources
from provisioner.locking.assembly import assemble
from provisioner.locking.engines import Engine, NoSolutionError
from provisioner.locking.held_back import review_versions
from provisioner.locking.history import upgrade_notes
from provisioner.locking.idle_requests import idle_requests
from provisioner.locking.job import Job, Outcome
from provisioner.locking.old_pins import suggest_date
from provisioner.locking.recorded_answer import with_answer
from provisioner.locking.refusals import Refusal
from provisioner.locking.search import Found, Search
from provisioner.locking.stacks import NoStackError
from provisioner.solver.answer import Answer, Reason


def lock_target(job: Job, sources: Sources, engine: Engine, report: Reporter) -> Outcome:
    """Return the target's answer, with a lock unless it is refused or unknown."""
    search = Search(job, sources, engine, report)
    try:
        found = search.run()
    except (NoStackError, NoSolutionError) as failure:
        return Outcome(Refusal(job, search, report).answer(failure))
    answer = _answer(job, found)
    if answer.verdict == "unknown" and not job.project.allow_unknown:
        return Outcome(answer)
    outcome = assemble(job, answer, found.chosen.stack, found.plan)
    assert outcome.lock
    answer = replace(answer, warnings=(*answer.warnings, *outcome.lock.warnings))
    return replace(outcome, answer=answer, lock=with_answer(job, outcome.lock, answer))


def _answer(job: Job, found: Found) -> Answer:
    answer, stack, order = found.chosen.answer, found.chosen.stack, found.chosen.order
    resolution, audit = found.plan.runtime, found.audit
    versions = review_versions(job, found)

    # The audit has seen the versions that these doubts were waiting for.
    settled = stack.findings["unjudged"]
    doubts = [reason for reason in answer.reasons if reason not in settled]
    unknowns = _once_each(*doubts, *audit.reasons, *versions.unknowns)
    unknown_rules = {reason.rule for reason in unknowns}
    of_rules = [reason for reason in (*answer.warnings, *audit.warnings) if reason not in settled]
    warnings = _once_each(
        *(reason for reason in of_rules if reason.rule not in unknown_rules),
        *versions.warnings,
        *suggest_date(job, resolution),
        *idle_requests(stack, order, resolution),
    )
    summary = audit.summary
    if unknowns and audit.verdict == "supported":
        summary = "not all of this lock is known to work"
    return replace(
        answer,
        verdict="unknown" if unknowns else "supported",
        summary=summary,
        reasons=unknowns,
        warnings=warnings,
        notes=(*answer.notes, *upgrade_notes(job, stack)),
        not_judged=(),
        held_back=versions.held_back,
    )


def _once_each(*reasons: Reason) -> tuple[Reason, ...]:
    return tuple({(reason.rule, reason.message): reason for reason in reasons}.values())
