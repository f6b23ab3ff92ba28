"""Weighs a time rule's costs on each device, and merges the devices that pass its threshold into one finding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from npuscope.advice.cases import Costs, largest_cases
from npuscope.advice.devices import Devices, devices_of, is_gpu_trace
from npuscope.advice.needs import Need
from npuscope.advice.rule import DeviceShare, Evidence, Finding, NotApplicable, NotRun
from npuscope.advice.saving import replayed_saving, shared_saving
from npuscope.advice.wording import duration, named_ranks, percent
from npuscope.columns.arrays import Ints, Mask
from npuscope.services.step_graph import graph_of
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile

LEAST_SHARE = 0.03


@dataclass(frozen=True)
class Measured:
    """A rule's costs, on the devices where it fires."""

    profile: Profile
    fires: Mask
    """For each device."""
    step_count: int
    evidence: Evidence
    amount: str
    """Such as `3.1 ms a step (17.2% of kernel time) on rank 0`."""
    unjudged: str
    """Sentences about the devices that lack the rule's inputs, or nothing."""
    of_kernel_time: bool
    device_costs: Ints
    """For each device, in a mean step."""
    one_off: str = ""
    """A sentence if one event makes up most of the cost, which then may not recur."""

    def per_step(self, device: Ints, ns: Ints) -> int:
        """The sum of the times that are on those devices, in a mean step."""
        return round(int(ns[self.fires[device]].sum()) / self.step_count)

    def with_cases(self, costs: Costs) -> "Measured":
        """Its evidence then shows the largest of these costs."""
        shown = costs.keeping(self.fires[costs.device] & (costs.ns > 0))
        devices = devices_of(self.profile)
        evidence = self.evidence.model_copy(
            update={"cases": largest_cases(self.profile, shown, devices.run, self.step_count)}
        )
        return replace(self, evidence=evidence, one_off="" if self.of_kernel_time else _one_off(shown, devices))

    def finding(
        self,
        message: str,
        fix: Callable[[Change], object],
        remedy: str | None = None,
        figures: Mapping[str, int | float | str | None] | None = None,
    ) -> Finding:
        """With no host side, the replay cannot tell whether the host would keep up, so it gives an upper bound."""
        graph, devices = graph_of(self.profile), devices_of(self.profile)
        fix(change := Change(graph))
        # A host's fault can hide behind a wait for a peer, so it is mended on every device. A kernel's cannot.
        fixed = self.fires | (not self.of_kernel_time)
        change.spare_tasks(np.flatnonzero(np.append(~fixed, False)[devices.of_task]))
        saving, shared = replayed_saving(self.profile, change), shared_saving(self.profile, change)
        return Finding(
            message=" ".join(
                filter(
                    None, [message, self.one_off, self._costs_behind(max(saving, shared or 0), fixed), self.unjudged]
                )
            ),
            remedy=remedy,
            saving_ns=saving,
            shared_saving_ns=shared,
            saving_basis="replay" if graph.tasks_are_linked else "upper_bound",
            evidence=self.evidence.model_copy(update={"figures": dict(figures or {})}),
        )

    def _costs_behind(self, saving: int, fixed: Mask) -> str:
        """Devices that wait for each other can gain more than their mean cost, so then their whole cost is given."""
        costs = self.device_costs[fixed & (self.device_costs > 0)]
        if len(costs) < 2 or saving <= (self.evidence.measured_ns or 0):
            return ""
        return (
            f"It is {duration(costs.max())} on the worst device and {duration(costs.sum())} on {len(costs):,} devices "
            "together, and the saving counts them all."
        )


def _one_off(costs: Costs, devices: Devices) -> str:
    """With only one or two steps, a cost of every step looks the same."""
    if not len(costs.ns) or 2 * (largest := int(costs.ns.max())) <= costs.ns.sum():
        return ""
    if devices.has_steps and devices.step_count[costs.device[costs.ns.argmax()]] < 3:
        return ""
    return (
        f"Most of the cost is a single stall of {duration(largest)}, which may come from start-up and not repeat. "
        "Before you change anything, profile again after the warm-up."
    )


class Judge:
    """Raises `NotApplicable` if no kernel ran, and `NotRun` if no device has what the rule needs."""

    def __init__(self, profile: Profile, needs: Sequence[Need], *, of_kernel_time: bool) -> None:
        if not len(profile.tables["periods"]) or not len((devices := devices_of(profile)).kernels):
            raise NotApplicable
        self.profile, self._of_kernel_time = profile, of_kernel_time
        self.devices: Devices = devices
        idle = ~devices.having(profile.numbers("tasks", "is_computing"))
        self._lacking = {need: ~need.is_met(profile, devices) & ~idle for need in needs}
        self._judged = ~np.logical_or.reduce([idle, *self._lacking.values()])
        if not self._judged.any():
            self._require_every_device()

    def weigh(self, costs: Costs, least_share: float = LEAST_SHARE) -> Measured | None:
        """None means that the rule passed, so it is given only if every device could be judged."""
        devices = self.devices
        costs = costs.keeping(self._judged[costs.device] & (costs.ns > 0))
        measured, wholes = devices.sums(costs.device, costs.ns), self._wholes()
        fires = (measured > 0) & (measured >= least_share * wholes)
        if not fires.any():
            self._require_every_device()
            return None
        total, steps = int(measured[fires].sum()), int(devices.step_count[fires].sum())
        share, counts = total / int(wholes[fires].sum()), np.bincount(costs.device, minlength=len(fires))
        evidence = Evidence(
            measured_ns=round(total / steps),
            share=share,
            count=counts[fires].sum(),
            ranks=self._ranks(fires),
            devices=[
                DeviceShare(
                    run=devices.run[at],
                    rank=self.profile.runs[devices.run[at]].rank,
                    device_id=None if devices.device_id[at] < 0 else devices.device_id[at],
                    measured_ns=measured[at],
                    share=measured[at] / max(wholes[at], 1),
                    count=counts[at],
                    fires=bool(fires[at]),
                )
                for at in np.flatnonzero(self._judged)
            ],
        )
        whole = "kernel time" if self._of_kernel_time else "the step" if devices.has_steps else "the capture"
        amount = f"{duration(total / steps)}{' a step' * devices.has_steps} ({percent(share)} of {whole})"
        amount += self._where(fires)
        each = measured // devices.step_count
        found = Measured(self.profile, fires, steps, evidence, amount, self._unjudged(), self._of_kernel_time, each)
        return found.with_cases(costs)

    def _unjudged(self) -> str:
        for need, lacking in self._lacking.items():
            if lacking.any():
                anywhere = np.logical_or.reduce(list(self._lacking.values()))
                reason = f"{need.lack}{' there' if (lacking == anywhere).all() else self._where(lacking)}."
                return " ".join(filter(None, [f"This rule was not run{self._where(anywhere)}.", reason, need.switch]))
        return ""

    def _wholes(self) -> Ints:
        devices = self.devices
        if not self._of_kernel_time:
            return devices.step_ns
        durations = self.profile.numbers("tasks", "duration_ns")
        return self.profile.remember(
            "kernel time", lambda: devices.sums(devices.of_task[devices.kernels], durations[devices.kernels])
        )

    def _ranks(self, chosen: Mask) -> list[int]:
        ranks = {self.profile.runs[run].rank for run in self.devices.run[chosen]}
        return sorted(rank for rank in ranks if rank is not None)

    def _where(self, chosen: Mask) -> str:
        """Nothing if it is every device."""
        if chosen.all():
            return ""
        ranks = self._ranks(chosen)
        if ranks and not set(ranks) & set(self._ranks(~chosen)):
            return f" on {named_ranks(ranks)}"
        return f" on {chosen.sum():,} of {len(chosen):,} devices"

    def _require_every_device(self) -> None:
        for need, lacking in self._lacking.items():
            if lacking.any():
                raise NotRun(f"{need.lack}{self._where(lacking)}.", need.switch)


def host_judge(profile: Profile, *needs: Need) -> Judge:
    """Costs are a share of the step."""
    return Judge(profile, needs, of_kernel_time=False)


def kernel_judge(profile: Profile, *needs: Need) -> Judge:
    """Costs are a share of the summed kernel time. These rules know only Ascend's kernels."""
    if is_gpu_trace(profile):
        raise NotApplicable
    return Judge(profile, needs, of_kernel_time=True)
