"""Runs compilers, in parallel and through the cache, on a private copy of a generated tree."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from opsmith.build import cache
from opsmith.build.sources import Sources, included_files, write_sources
from opsmith.build.toolchain import Compiler
from opsmith.console import Progress
from opsmith.errors import BuildError

MAX_MESSAGE_LINES = 60


@contextmanager
def open_build_dir(sources: Sources) -> Iterator["BuildDir"]:
    # Compilers see only relative paths: nvcc and hipcc pass theirs through a shell.
    with TemporaryDirectory(prefix="opsmith-") as folder:
        write_sources(sources, Path(folder))
        yield BuildDir(sources, Path(folder))


class BuildDir:
    def __init__(self, sources: Sources, folder: Path) -> None:
        self._sources = sources
        self._folder = folder
        self._lock = threading.Lock()
        self._running: set[int] = set()
        self._stopped = False

    def compile(self, jobs: Mapping[str, Compiler], progress: Progress | None = None) -> dict[str, Path]:
        """Each source's compiled file in the cache. Progress counts only those that were missing."""
        keys = {source: self._key(source, compiler) for source, compiler in jobs.items()}
        compiled = {source: entry for source, key in keys.items() if (entry := cache.lookup(key))}
        # The largest first, so that no core is left alone with one at the end.
        missing = sorted(jobs.keys() - compiled.keys(), key=self._size, reverse=True)

        def obtain(source: str) -> Path:
            return cache.cached_file(keys[source], lambda: self.run(jobs[source], [source], f"{source}.o"))

        with ThreadPoolExecutor(job_count()) as pool:
            try:
                futures = {pool.submit(obtain, source): source for source in missing}
                for done, future in enumerate(as_completed(futures), 1):
                    compiled[futures[future]] = future.result()
                    if progress:
                        progress(done, len(missing), futures[future])
            except BaseException:
                self._stop()
                pool.shutdown(cancel_futures=True)
                raise
        if missing:
            cache.prune()
        return {source: compiled[source] for source in jobs}

    def link(self, linker: Compiler, objects: Sequence[Path], libraries: Sequence[str], output: str) -> bytes:
        for file in objects:
            (self._folder / file.name).symlink_to(file)
        return self.run(linker, [*(file.name for file in objects), *libraries], output)

    def run(self, compiler: Compiler, inputs: Sequence[str], output: str) -> bytes:
        with self._lock:
            if self._stopped:
                raise BuildError("the build was stopped")
            # In a group of its own, so that a driver can be stopped together with its children.
            process = subprocess.Popen(
                [*compiler.program, *compiler.flags, *inputs, "-o", output],
                cwd=self._folder,
                env=os.environ | dict(compiler.environment) | {"TMPDIR": str(self._folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                process_group=0,
            )
            self._running.add(process.pid)
        messages, _ = process.communicate()
        with self._lock:
            self._running.remove(process.pid)
        if process.returncode or not (self._folder / output).is_file():
            raise BuildError(_failure(compiler, output.removesuffix(".o"), process.returncode, messages))
        return (self._folder / output).read_bytes()

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            for group in self._running:
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)

    def _size(self, source: str) -> int:
        return sum(len(self._sources[file]) for file in included_files(self._sources, [source]))

    def _key(self, source: str, compiler: Compiler) -> str:
        forced = [flag for flag in compiler.flags if flag in self._sources]
        files = (source, *included_files(self._sources, [source, *forced]))
        parts = (part for file in files for part in (file, self._sources[file]))
        return f"{cache.digest([compiler.identity(), *parts])[:32]}.o"


def job_count() -> int:
    named = os.environ.get("OPSMITH_JOBS") or str(len(os.sched_getaffinity(0)))
    if not named.isdecimal() or int(named) < 1:
        raise BuildError(f"OPSMITH_JOBS is {named!r}; it must be a positive integer")
    return int(named)


def _failure(compiler: Compiler, subject: str, status: int, messages: str) -> str:
    outcome = f"crashed ({signal.strsignal(-status)})" if status < 0 else "failed"
    archs = [flag.partition("=")[2] for flag in compiler.flags if flag.startswith("--offload-arch=")]
    lines = messages.strip().splitlines()
    if len(lines) > MAX_MESSAGE_LINES:
        lines[MAX_MESSAGE_LINES:] = [f"... and {len(lines) - MAX_MESSAGE_LINES} more lines"]
    where = f"{subject} for {', '.join(archs)}" if archs else subject
    return "\n".join([f"{compiler.name} {outcome} on {where}", *lines])
