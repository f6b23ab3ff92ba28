"""Figures, and whether they meet their targets."""

from dataclasses import dataclass, field

HEADING = "| Work | npuscope | Against | Ratio | Target | Met |\n| --- | --- | --- | --- | --- | --- |"


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"


def megabytes(value: float) -> str:
    return f"{value / 1e6:,.0f} MB"


@dataclass
class Results:
    """Prints each row as it is measured."""

    missed: list[str] = field(default_factory=list)

    def row(
        self, work: str, ours: str, against: str = "", ratio: str = "", target: str = "", met: bool | None = None
    ) -> None:
        self.missed += [work] if met is False else []
        print(
            f"| {work} | {ours} | {against} | {ratio} | {target} | {({True: 'yes', False: 'NO', None: ''})[met]} |",
            flush=True,
        )

    def faster(self, work: str, ours: float, peer: str, theirs: float | None, times: float) -> None:
        if not theirs:
            self.row(work, seconds(ours), f"{peer}: skipped")
        else:
            ratio = theirs / ours
            self.row(
                work,
                seconds(ours),
                f"{peer}: {seconds(theirs)}",
                f"{ratio:.1f}× as fast",
                f"{times:g}×",
                ratio >= times,
            )

    def within(
        self, work: str, ours: float, base: str, theirs: float | None, times: float, *, memory: bool = False
    ) -> None:
        show = megabytes if memory else seconds
        if not theirs:
            self.row(work, show(ours), f"{base}: skipped")
        else:
            ratio = ours / theirs
            self.row(
                work, show(ours), f"{base}: {show(theirs)}", f"{ratio:.2f}×", f"at most {times:g}×", ratio <= times
            )

    def under(self, work: str, ours: float, most: float, *, memory: bool = False) -> None:
        show = megabytes if memory else seconds
        self.row(work, show(ours), target=f"under {show(most)}", met=ours < most)


def expect(what: str, found: object, wanted: object) -> None:
    """A fast wrong answer must not score."""
    if found != wanted:
        raise SystemExit(f"Wrong answer for {what}: {found}, where {wanted} was written.")
