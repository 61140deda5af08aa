"""The workflow files, and a model of which of their jobs GitHub would start."""

import re

from ruamel.yaml import YAML

from tests.manual import ROOT

WORKFLOWS = {file.stem: YAML(typ="safe").load(file) for file in ROOT.glob(".github/workflows/*.yml")}
JOBS = {f"{name}.{key}": job for name, each in WORKFLOWS.items() for key, job in each["jobs"].items()}
STEPS = [step for job in JOBS.values() for step in job.get("steps", ())]


def evaluate(expression, context):
    """The part of GitHub's expressions that jobs' conditions use. What is not in `context` is empty."""

    def translate(match):
        word = match[0]
        if word.startswith("'") or word in ("contains", "failure"):
            return word
        return {"&&": "and", "||": "or"}.get(word) or repr(context.get(word, ""))

    python = re.sub(r"'[^']*'|&&|\|\||[a-z][\w.]*", translate, expression.strip("${} "))
    return eval(python, {"contains": str.__contains__, "failure": lambda: context["failure"]})


def started(workflow, context, failing=None):
    """A job starts when all that it needs succeeded, or on `failure()` when one failed."""
    names = []
    for name, job in WORKFLOWS[workflow]["jobs"].items():
        needs = job.get("needs", [])
        needs = {needs} if isinstance(needs, str) else set(needs)
        condition = job.get("if", "'always'")
        is_due = needs <= set(names) - {failing} or "failure()" in condition
        if is_due and evaluate(condition, context | {"failure": failing in needs}):
            names.append(name)
    return names
