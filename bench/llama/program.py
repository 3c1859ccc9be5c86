"""Runs examples/llama with random weights."""

import re
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 5  # after one that compiles


@dataclass(frozen=True)
class Program:
    build: Path
    device: str
    size: str
    weights: str

    def _run(self, length: int, *options: str) -> subprocess.CompletedProcess[str]:
        model = [f"--device={self.device}", f"--weights={self.weights}", f"--random={self.size}"]
        command = [str(self.build.resolve() / "llama"), *model, *options, str(length)]
        ran = subprocess.run(command, capture_output=True, text=True)
        if ran.returncode:
            raise RuntimeError(ran.stderr.strip() or f"llama ended with {ran.returncode}")
        return ran

    def time(self, length: int, tokens: int) -> float:
        """Microseconds for each token after the first; or for the prompt, if there is just one."""
        said = self._run(length, f"--tokens={tokens}", f"--rounds={1 + ROUNDS}").stderr
        times = re.findall(r"then (\S+) ms" if tokens > 1 else r" in (\S+) ms", said)
        return 1e3 * statistics.median(map(float, times[1:]))

    def text(self, length: int, tokens: int) -> tuple[list[int], list[float]]:
        """All its tokens, and the log-probabilities of the new ones."""
        lines = self._run(length, f"--tokens={tokens}", "--ids").stdout.splitlines()
        prompt, *new = (line.split() for line in lines)
        return [*map(int, prompt), *(int(token) for token, _ in new)], [float(x) for _, x in new]
