"""The outside programs that do the work."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from tidegate.errors import BadConfig, TidegateError

INSTALL_PAGES = {
    "docker": "https://docs.docker.com/get-started/get-docker/",
    "helm": "https://helm.sh/docs/intro/install/",
    "kind": "https://kind.sigs.k8s.io/docs/user/quick-start/#installation",
    "kubectl": "https://kubernetes.io/docs/tasks/tools/",
    "terraform": "https://developer.hashicorp.com/terraform/install",
}

# These would turn Helm or Terraform towards another cluster, account, database or state.
REDIRECTING = ("AWS_", "HELM_KUBE", "HELM_DRIVER", "KUBE", "PG", "TF_CLI_ARGS", "TF_WORKSPACE")
LINES_SHOWN = 40


class ProgramFailed(TidegateError):
    """A program ended with an error, which the message quotes."""

    exit_code = 1


def require(programs: Iterable[str]) -> None:
    if missing := [name for name in programs if not shutil.which(name)]:
        lines = "".join(f"\n  {name}: {INSTALL_PAGES[name]}" for name in missing)
        raise BadConfig(f"Install these programs, then try again:{lines}")


def environment(added: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(REDIRECTING)}
    return {**kept, "AWS_EC2_METADATA_DISABLED": "true", "CHECKPOINT_DISABLE": "1", **added}


def run(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Return the standard output. Pass secrets in `stdin`: anyone on the machine can read a command."""
    done = subprocess.run(command, input=stdin, env=environment(env or {}), capture_output=True, text=True)
    if done.returncode:
        said = "\n".join((done.stderr.strip() or done.stdout.strip()).splitlines()[-LINES_SHOWN:])
        raise ProgramFailed(f"{command[0]} exited with {done.returncode}:\n{said}")
    return done.stdout


def succeeds(*command: str | Path) -> bool:
    try:
        run(*command)
    except ProgramFailed:
        return False
    return True
