"""--try on real torch, with real torchrun, and on two hosts."""

import json
import subprocess
import sys

import pytest
from kit.environment import Environment, Result
from kit.hosts import CABLE, require_namespaces, two_hosts
from kit.real import pip

pytestmark = pytest.mark.wheels


@pytest.fixture(scope="module")
def installed(tmp_path_factory, cpu_site):
    env = Environment(tmp_path_factory.mktemp("t"))
    subprocess.run(["cp", "-al", f"{cpu_site}/.", env.site], check=True)
    pip("install", "--target", env.root / "ninja", "ninja")
    return env


@pytest.fixture
def real(installed, tmp_path_factory):
    return with_new_home(installed, tmp_path_factory)


def with_new_home(installed, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")  # short, for the path of a socket
    path = f"{installed.root}/ninja/bin:/usr/bin:/usr/sbin:/bin"
    installed.variables = {"HOME": home, "XDG_CACHE_HOME": home / ".cache", "TMPDIR": home, "PATH": path}
    return installed


@pytest.fixture(scope="module")
def hosts():
    with two_hosts() as pair:
        yield pair


def check(env, *options):
    return [sys.executable, "-m", "torchdoctor", "check", "torch", "--python", str(env.python), "--json", *options]


def summaries(result):
    return [(alarm["code"], alarm["summary"]) for alarm in result.alarms]


def on_each_host(env, commands):
    """Takes each host with its variables and its command. Returns what each has printed."""
    options = {"cwd": env.project, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen(host.command(*words), env=env.environ | more, **options) for host, more, words in commands]
    outputs = [job.communicate(timeout=300) for job in jobs]
    return [subprocess.CompletedProcess(job.args, job.returncode, *output) for job, output in zip(jobs, outputs)]


def as_srun_sets(job, rank, hosts):
    return {
        "SLURM_JOB_ID": str(job),
        "SLURM_PROCID": str(rank),
        "SLURM_LOCALID": "0",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NODELIST": "alpha,beta",
        "MASTER_ADDR": hosts[0].address,
        "GLOO_SOCKET_IFNAME": CABLE,
    }


def test_a_healthy_torch_passes_and_nothing_is_left(real):
    result = real.check("torch", "--try", "extension,dataloader")
    assert (result.findings, result.json["unchecked"]) == ([], [])
    assert result.json["examined"]["passed"][-2:] == ["a DataLoader with workers", "building an extension"]
    assert list(real.variables["HOME"].iterdir()) == []


def test_a_small_dev_shm_and_a_stale_lock(real, tmp_path):
    require_namespaces("--mount")
    lock = tmp_path / "extensions" / "my_ops" / "lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    real.variables["TORCH_EXTENSIONS_DIR"] = tmp_path / "extensions"
    script = 'mount -t tmpfs -o size=64m shm /dev/shm && "$@"; ls /dev/shm >&2'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *check(real, "--try", "extension,dataloader")]
    done = subprocess.run(command, env=real.environ, cwd=real.project, capture_output=True, text=True)
    result = Result(done)
    assert sorted(result.codes) == ["resource-limit", "toolchain-unfit"]
    assert "it holds 64 MB" in result.said
    assert f"rm -- {lock}" in result.commands
    assert (lock.exists(), done.stderr) == (True, "")


def test_torchrun_on_two_hosts_gives_one_report_that_names_the_host_that_differs(real, hosts, tmp_path):
    real.add("networkx", "99.0", {"networkx/__init__.py": ""}, into=tmp_path)  # one of torch's requirements
    torchrun = [real.python, "-m", "torch.distributed.run", "--nnodes=2", f"--master-addr={hosts[0].address}"]
    program = ["--no-python", *check(real, "--try", "distributed")]
    variables = {"GLOO_SOCKET_IFNAME": CABLE}
    first, second = on_each_host(
        real,
        [
            (hosts[0], variables, [*torchrun, "--node-rank=0", *program]),
            (hosts[1], variables | {"PYTHONPATH": str(tmp_path)}, [*torchrun, "--node-rank=1", *program]),
        ],
    )
    assert (first.returncode, second.returncode, second.stdout) == (0, 0, ""), second.stderr
    assert summaries(Result(first)) == [("ranks-differ", "rank 1 on beta differs from rank 0 on alpha in networkx")]
    assert json.loads(first.stdout)["examined"]["passed"][-1] == "a gloo all-reduce across 2 ranks"


@pytest.fixture(scope="module")
def broken_jobs(installed, hosts, tmp_path_factory):
    """Each mostly waits for its time limit, so the two run side by side."""
    with_new_home(installed, tmp_path_factory)
    program = check(installed, "--try", "distributed", "--timeout", "24")
    faults = {"out of reach": {"GLOO_SOCKET_IFNAME": "lo"}, "astray": {"MASTER_ADDR": "127.0.0.1"}}
    commands = []
    for job, fault in enumerate(faults.values(), 7):
        commands.append((hosts[0], as_srun_sets(job, 0, hosts), program))
        commands.append((hosts[1], as_srun_sets(job, 1, hosts) | fault, program))
    ranks = on_each_host(installed, commands)
    return dict(zip(faults, (ranks[:2], ranks[2:])))


def test_a_rank_that_offers_an_address_out_of_reach_is_named(broken_jobs):
    first, second = broken_jobs["out of reach"]
    assert (first.returncode, second.returncode, second.stdout) == (1, 0, "")
    assert summaries(Result(first)) == [("rank-unreachable", "rank 1 on beta cannot be reached at 127.0.0.1")]


def test_ranks_that_cannot_meet_both_say_so(broken_jobs):
    first, second = broken_jobs["astray"]
    assert summaries(Result(first)) == [("rank-unreachable", "rank 1 on beta did not join the job")]
    assert summaries(Result(second)) == [("rank-unreachable", "rank 1 cannot meet the other ranks at 127.0.0.1:20080")]
