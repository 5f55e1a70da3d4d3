"""Enough of GitHub Actions and GitLab CI to run the pipelines. What they do not know is an error.

Each job has a checkout of its own, and gets only the files that its artifacts and caches name.
Installing is left out: jobs use the packages of the tests.
"""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from projects import Project

CI = Path(__file__).parents[2] / "ci"
BOARDS = {"gpu-hopper": "90,80,80", "gpu-blackwell": "100,80,80"}
DIES, FAILS_LATE = "dies", "fails late"


def git(folder, *args):
    author = "-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"
    done = subprocess.run(["git", *author, *args], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


@dataclass
class Job:
    project: Project
    passed: bool = True
    log: str = ""
    #: One of `Service.mishaps`.
    mishap: str | None = None
    outputs: dict = field(default_factory=dict)

    def bash(self, script, env):
        ran = self.project.execute(["bash", "-eo", "pipefail", "-c", script], env=env)
        self.log += ran.output
        self.passed &= ran.code == 0

    def pack(self, path, start="."):
        base = self.project.path / start
        files = (each for each in (self.project.path / path).rglob("*") if each.is_file())
        return {str(each.relative_to(base)): each.read_bytes() for each in files}

    def unpack(self, files, into="."):
        for name, content in files.items():
            file = self.project.path / into / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


class Service:
    def __init__(self, origin):
        """`origin` is a git project on fake GPUs."""
        self.origin = origin
        self.caches = {}
        self.number = self._machines = 0
        #: By a job's name and index: DIES before its first step, or FAILS_LATE after its commands.
        self.mishaps = {}

    def start(self, event, mishaps=None):
        """Runs a whole pipeline. `jobs` then has a list under each job's name."""
        self.is_first_push = not self.number
        self.number += 1
        self.event, self.artifacts, self.jobs, self.attempt = event, {}, {}, 1
        self.mishaps = mishaps or {}
        for name in self.job_names():
            self.run(name)
        return self.jobs

    def again(self, name, indices, mishaps=None):
        """Runs these of a job's matrix again, and then the merge, which it returns."""
        self.attempt += 1
        self.mishaps = mishaps or {}
        self.run(name, indices)
        return self.run(self.job_names()[-1])[0]

    def run(self, name, indices=None):
        earlier = self.jobs.get(name, [])
        self.jobs[name] = [
            self._run_job(name, at, context) if indices is None or at in indices else earlier[at]
            for at, context in enumerate(self._contexts(name))
        ]
        return self.jobs[name]

    def new_job(self, name, index, labels):
        self._machines += 1
        home = self.origin.path.parent / f"machine-{self._machines}"
        home.mkdir()
        project = Project(home / "checkout")
        project.env["CI"] = "true"
        del project.env["CUDA_VISIBLE_DEVICES"]
        if boards := [BOARDS[label] for label in labels if label.startswith("gpu-")]:
            project.env["LD_LIBRARY_PATH"] = self.origin.env["LD_LIBRARY_PATH"]
            project.env["FAKE_GPUS"] = boards[0]
        mishap = self.mishaps.get((name, index))
        return Job(project, passed=mishap != DIES, mishap=mishap)

    def check_out(self, job, depth):
        shallow = [f"--depth={depth}"] if int(depth) else []
        git(job.project.path, "clone", *shallow, self.origin.path.as_uri(), ".")


class GitHub(Service):
    def job_names(self):
        file = {"change": "pull-request.yml", "night": "nightly.yml"}[self.event]
        self.workflow = yaml.safe_load((CI / file).read_text())
        return list(self.workflow["jobs"])

    def _contexts(self, name):
        spec = self.workflow["jobs"][name]
        needs = [spec["needs"]] if isinstance(spec.get("needs"), str) else spec.get("needs", [])
        passed = {each: {job.passed for job in self.jobs[each]} == {True} for each in needs}
        context = {
            "github.run_id": self.number,
            "github.run_attempt": self.attempt,
            "github.job": name,
            "github.event.action": "opened" if self.is_first_push else "synchronize",
            "vars.GPU_RUNNER || 'gpu-hopper'": "gpu-hopper",
            **{f"env.{key}": value for key, value in self.workflow["env"].items()},
        }
        for each in needs:
            result = "success" if passed[each] else "failure" if self.jobs[each] else "skipped"
            context[f"needs.{each}.result"] = result
            context[f"needs.{each}.result != 'success'"] = not passed[each]
            for job in self.jobs[each]:
                context |= {
                    f"needs.{each}.outputs.{key}": held for key, held in job.outputs.items()
                }
        ((axis, values),) = spec.get("strategy", {}).get("matrix", {"": [None]}).items()
        context["strategy.job-total"] = len(values)
        runs = self._holds(spec, context, all(passed.values()))
        return [context | {f"matrix.{axis}": value} for value in values if runs]

    def _holds(self, spec, context, passed, folder=None):
        terms = spec.get("if", "").strip("${} ").split(" && ")
        holds = passed or terms[0] in ("always()", "!cancelled()")
        for term in set(terms) - {"", "always()", "!cancelled()"}:
            file = re.fullmatch(r"hashFiles\('(.*)'\) != ''", term)
            holds &= (folder / file[1]).exists() if file else context[term]
        return holds

    def _run_job(self, name, index, context):
        def filled(value):
            return re.sub(r"\$\{\{ (.*?) }}", lambda match: str(context[match[1]]), str(value))

        spec = self.workflow["jobs"][name]
        labels = spec["runs-on"] if isinstance(spec["runs-on"], list) else []
        job = self.new_job(name, index, map(filled, labels))
        job.outputs = {key: filled(value) for key, value in spec.get("outputs", {}).items()}
        folder = job.project.path
        usual = self.workflow["env"] | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_REF": {"change": "refs/pull/1/merge", "night": "refs/heads/main"}[self.event],
            "GITHUB_RUN_NUMBER": str(self.number),
            "GITHUB_RUN_ID": str(self.number),
            "GITHUB_RUN_ATTEMPT": str(self.attempt),
            "GITHUB_WORKSPACE": str(folder),
            "GITHUB_STEP_SUMMARY": str(folder.parent / "summary.md"),
        }
        for step in spec["steps"] if job.passed else ():
            if step.get("name") == "Install" or not self._holds(step, context, job.passed, folder):
                continue
            if "run" in step:
                own = {key: filled(value) for key, value in step.get("env", {}).items()}
                job.bash(step["run"], usual | own)
            else:
                inputs = {key: filled(value) for key, value in step["with"].items()}
                self._use(step["uses"].partition("@")[0].removeprefix("actions/"), inputs, job)
        job.passed &= job.mishap != FAILS_LATE
        return job

    def _use(self, action, inputs, job):
        path = inputs.get("path")
        if action == "checkout":
            self.check_out(job, inputs.get("fetch-depth", 1))
        elif action == "cache/restore":
            for (key, held), files in reversed(self.caches.items()):
                if held == path and key.startswith(inputs["restore-keys"]):
                    job.unpack(files)
                    break
        elif action == "cache/save":
            self.caches.setdefault((inputs["key"], path), job.pack(path))
        elif action == "upload-artifact":
            files = job.pack(path, path).items()
            assert self.artifacts.pop(inputs["name"], None) is None or inputs["overwrite"] == "True"
            self.artifacts[inputs["name"]] = {
                name: content for name, content in files if "/." not in f"/{path}/{name}"
            }
        elif action == "download-artifact" and "name" in inputs:
            job.unpack(self.artifacts[inputs["name"]], path)
        elif action == "download-artifact" and inputs["merge-multiple"] == "True":
            for name, files in self.artifacts.items():
                if Path(name).match(inputs["pattern"]):
                    job.unpack(files, path)
        else:
            assert action == "setup-python"


class GitLab(Service):
    def job_names(self):
        self.pipeline = pipeline = yaml.safe_load((CI / "gitlab.yml").read_text())
        source = {"change": "merge_request_event", "night": "schedule"}[self.event]
        names = [
            name
            for name, spec in pipeline.items()
            if "script" in spec and not name.startswith(".")
            if f'$CI_PIPELINE_SOURCE == "{source}"' in spec["rules"][0]["if"].split(" || ")
        ]
        return sorted(names, key=lambda name: pipeline["stages"].index(pipeline[name]["stage"]))

    def _contexts(self, name):
        spec = self.pipeline[name]
        parallel = spec.get("parallel", 1)
        if isinstance(parallel, int):
            each = [{"CI_NODE_INDEX": str(at + 1)} for at in range(parallel)]
        else:
            ((axis, values),) = parallel["matrix"][0].items()
            each = [{axis: value} for value in values]
        usual = {
            "CI_PIPELINE_IID": str(self.number),
            "CI_NODE_TOTAL": str(len(each)),
            "CI_DEFAULT_BRANCH": "main",
            "CI_COMMIT_REF_SLUG": {"change": "topic", "night": "main"}[self.event],
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": git(self.origin.path, "rev-parse", "HEAD^1"),
            **self.pipeline["variables"],
            **spec.get("variables", {}),
        }
        earlier = self.job_names()[: self.job_names().index(name)]
        passed = all(job.passed for other in earlier for job in self.jobs[other])
        runs = passed or spec["rules"][0].get("when") == "always"
        return [usual | own for own in each if runs]

    def _run_job(self, name, index, env):
        def filled(text):
            return re.sub(r"\$(\w+)", lambda match: env[match[1]], text)

        spec = self.pipeline[name]
        job = self.new_job(name, index, map(filled, spec.get("tags", [])))
        self.artifacts.pop((name, index), None)  # Later jobs get only those of a job's last try.
        if not job.passed:
            return job
        self.check_out(job, env.get("GIT_DEPTH", 1))
        for cache in spec.get("cache", []):
            keys = map(filled, [cache["key"], *cache.get("fallback_keys", ())])
            job.unpack(next((self.caches[key] for key in keys if key in self.caches), {}))
        for (maker, _), files in self.artifacts.items():
            if maker in spec.get("dependencies", []):
                job.unpack(files)
        job.bash("\n".join(spec["script"]), env)
        job.passed &= job.mishap != FAILS_LATE
        if "after_script" in spec:
            status = "success" if job.passed else "failed"
            own = {"CI_JOB_STATUS": status, "CI_JOB_NAME": name, "CI_JOB_ID": str(self._machines)}
            job.bash("\n".join(spec["after_script"]), env | own)

        def kept(what):
            paths = what["paths"] if job.passed or what.get("when") == "always" else []
            return {file: content for path in paths for file, content in job.pack(path).items()}

        for cache in spec.get("cache", []):
            if cache.get("policy") != "pull" and (files := kept(cache)):
                self.caches[filled(cache["key"])] = files
        self.artifacts[name, index] = kept(spec["artifacts"])
        return job
