"""A long fault test as parts, each with a new bed, a seed and a folder of its own."""

import multiprocessing
import traceback
from dataclasses import dataclass
from pathlib import Path

from chaos.cluster import ChaosCluster
from chaos.observer.verdict import Verdict, figures
from chaos.rounds import run_rounds


@dataclass(frozen=True)
class Part:
    records: Path
    debian: int
    seed: int
    rounds: int

    @property
    def folder(self) -> Path:
        return self.records / f"debian{self.debian}-seed{self.seed}-rounds{self.rounds}"

    @property
    def verdict_file(self) -> Path:
        """Only a part that has run to its end has one."""
        return self.folder / "verdict.txt"

    def run(self) -> None:
        """An error ends only this part."""
        print(f"{self.folder} begins", flush=True)
        try:
            with ChaosCluster.open(self.folder, self.debian) as cluster:
                run_rounds(cluster, self.seed, self.rounds)
            # If the observer fails, the records are still whole and need not be made again.
            self.verdict_file.touch()
            verdict = Verdict(self.folder)
        except Exception:
            print(f"{self.folder} has failed:\n{traceback.format_exc()}", flush=True)
            return
        self.verdict_file.write_text("".join(f"{line}\n" for line in verdict.lines()))
        print(f"{self.folder} has ended: {', '.join(sorted(verdict.broken)) or 'no breach'}", flush=True)


def split(records: Path, debian: int, first_seed: int, rounds: int, part_rounds: int) -> list[Part]:
    starts = enumerate(range(0, rounds, part_rounds), first_seed)
    return [Part(records, debian, seed, min(part_rounds, rounds - start)) for seed, start in starts]


def run_parts(parts: list[Part], parallel: int, *, resume: bool) -> None:
    if not resume:
        for part in parts:
            part.verdict_file.unlink(missing_ok=True)
    # A bed is named after its process, and ends with it.
    with multiprocessing.get_context("fork").Pool(parallel, maxtasksperchild=1) as pool:
        pool.map(Part.run, [part for part in parts if not part.verdict_file.exists()], chunksize=1)


def summary(parts: list[Part]) -> tuple[list[str], bool]:
    """Judge the parts again. Returns the lines, and whether every part has ended without a breach."""
    lines, verdicts = [], []
    for part in parts:
        if part.verdict_file.exists():
            verdicts.append(verdict := Verdict(part.folder))
            lines += [f"{part.folder.name}: {finding}" for finding in verdict.findings()]
        else:
            lines.append(f"{part.folder.name}: UNFINISHED, and not counted; --resume runs it again")
    has_passed = len(verdicts) == len(parts) and not any(verdict.broken for verdict in verdicts)
    return [*lines, *figures(verdicts)], has_passed
