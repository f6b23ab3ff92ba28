"""Fuzzes the parsers with atheris: python -m scripts.fuzz [--seconds 300] [TARGET ...]

A run goes on after a fault, keeps the smallest upload for each kind under --out, and then exits with 1.
Once a fault is fixed, its upload belongs in tests/fuzz/found/.
"""

import argparse
import io
import re
import resource
import subprocess
import sys
import tempfile
import traceback
import zipfile
import zlib
from pathlib import Path

import atheris

MEMORY_BYTES = 3 << 30
LARGEST_INPUT = 1 << 20
HANG_SECONDS = 120  # for native code, which the harness's own timer cannot interrupt
READ_SHARE = 4  # each input gets one in so many of the read routes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="keeps the corpus, logs and faults; default: a new temporary folder")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    out = (options.out or Path(tempfile.mkdtemp(prefix="npuscope-fuzz-"))).resolve()
    if options.child:
        _fuzz(options.targets[0], options.seconds, options.seed, out)

    from scripts.fuzzing.seeds import TARGETS

    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"unknown target {unknown.pop()}; use one of: {', '.join(TARGETS)}")
    passed = [_supervise(target, options.seconds, options.seed, out) for target in options.targets or TARGETS]
    return 0 if all(passed) else 1


def _supervise(target: str, seconds: int, seed: int, out: Path) -> bool:
    """libFuzzer ends the process that it runs in, so each target gets its own."""
    (out / target / "corpus").mkdir(parents=True, exist_ok=True)
    log = out / target / "log.txt"
    command = [sys.executable, "-m", "scripts.fuzz", "--child", target, f"--seconds={seconds}", f"--seed={seed}"]
    with log.open("wb") as output:
        child = subprocess.run([*command, f"--out={out}"], stderr=output, cwd=Path(__file__).parents[1], check=False)
    text = log.read_text(errors="replace")
    done, faults = re.search(r"Done (\d+) runs in (\d+) second", text), set(re.findall(r"^FAULT (.*)", text, re.M))
    outcome = f"{int(done[1]):,} executions in {done[2]} s" if done else f"died, see {log}"
    print(f"{target}: {outcome}, {len(faults)} kinds of fault", *sorted(faults), sep="\n  ", flush=True)
    return bool(done) and not faults and not child.returncode


def _fuzz(target: str, seconds: int, seed: int, out: Path) -> None:
    with atheris.instrument_imports(include=["npuscope"], exclude=["npuscope.demo"]):
        from scripts.fuzzing.harness import Runaway, exercise, pack, unpack
        from scripts.fuzzing.mutations import Mutator
        from scripts.fuzzing.seeds import TARGETS

    folder, seeds = out / target, TARGETS[target]()
    for number, upload in enumerate(seeds):
        (folder / "corpus" / f"seed-{number}").write_bytes(pack(upload))
    smallest: dict[str, int] = {}

    def mutate(data: bytes, largest: int, seed: int) -> bytes:
        mutator = Mutator(seed, lambda content: atheris.Mutate(content, len(content) + 64))
        # Damage piles up in the corpus, so some changes start from a whole file again.
        upload = unpack(data) if zipfile.is_zipfile(io.BytesIO(data)) and seed % 4 else seeds[seed // 4 % len(seeds)]
        packed = pack(mutator.upload(upload))
        return packed if len(packed) <= largest else data

    def run(data: bytes) -> None:
        upload = unpack(data) if data else {}
        try:
            exercise(upload, slice(zlib.crc32(data) % READ_SHARE, None, READ_SHARE))
        except (Exception, Runaway) as error:
            if len(data) < smallest.get(kind := _kind(error), LARGEST_INPUT + 1):
                smallest[kind] = len(data)
                (folder / f"{kind}.zip").write_bytes(pack(upload, zipfile.ZIP_DEFLATED))
                (folder / f"{kind}.txt").write_text("".join(traceback.format_exception(error)), errors="replace")
                print(f"FAULT {folder / kind}.txt", file=sys.stderr)

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    flags = {"max_total_time": seconds, "seed": seed, "max_len": LARGEST_INPUT, "timeout": HANG_SECONDS}
    flags |= {"mutate_depth": 2, "reload": 0}
    arguments = [f"-{name}={value}" for name, value in flags.items()]
    arguments += [f"-artifact_prefix={folder}/", str(folder / "corpus")]
    atheris.Setup([target, *arguments], run, custom_mutator=mutate)
    atheris.Fuzz()


def _kind(error: BaseException) -> str:
    """The error's type and the innermost place in the product, or else its first word."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/npuscope/" in frame.filename]
    if frames:
        return f"{type(error).__name__}-{Path(frames[-1].filename).stem}-{frames[-1].name.strip('<>_')}"
    return "-".join([type(error).__name__, *re.findall(r"[A-Za-z]+", str(error))[:6]])


if __name__ == "__main__":
    sys.exit(main())
