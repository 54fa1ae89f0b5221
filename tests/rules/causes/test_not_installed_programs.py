"""A program that a package runs, or a command that it installs, is not found."""

from dataclasses import replace

import pytest
from kit import machines
from kit.commands import watched
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.machines import codes, machine, torch

NO_FFMPEG = traceback("FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'", "whisper")
SUMMARY = "the program ffmpeg is not installed, or not on PATH, and whisper runs it"


def test_a_package_runs_a_program_that_is_absent(env):
    env.torch()
    env.add("whisper", "1", {"whisper/__init__.py": "import subprocess\ndef load(): subprocess.run(['ffmpeg'])"})
    env.variables["PATH"] = env.prefix / "bin"
    result = watched(env, env.python, "-c", "import whisper; whisper.load()")
    assert [(alarm["code"], alarm["summary"]) for alarm in result.alarms] == [("not-installed", SUMMARY)]


def test_a_command_that_does_without_it_is_not_told(env):
    env.variables["ERROR"] = NO_FFMPEG
    assert watched(env, "sh", "-c", 'echo "$ERROR" >&2').findings == []


def test_it_comes_from_the_system_or_from_conda():
    assert alarms(raising(machine(torch()), NO_FFMPEG)) == [
        Finding(
            "not-installed",
            SUMMARY.replace("whisper", "openai-whisper"),
            ["ffmpeg"],
            Containing("apt-get install ffmpeg"),
        )
    ]
    (finding,) = alarms(raising(machine(torch(), interpreter=replace(machines.PYTHON, conda=True)), NO_FFMPEG))
    assert finding.fix == Containing("conda-forge", "ffmpeg")


@pytest.mark.parametrize(("caller", "code"), [(r"whisper\audio.py", "not-installed"), (r"other\run.py", "unexplained")])
def test_windows_names_no_program_so_the_stack_must(caller, code):
    text = rf"""Traceback (most recent call last):
  File "C:\env\Lib\site-packages\{caller}", line 58, in load_audio
  File "C:\Python\Lib\subprocess.py", line 1538, in _execute_child
FileNotFoundError: [WinError 2] Das System kann die angegebene Datei nicht finden"""
    assert codes(pasted(text)) == [code]


@pytest.mark.parametrize(
    "text",
    [
        "FileNotFoundError: [Errno 2] No such file or directory: './prepare-ffmpeg'",
        "subprocess.CalledProcessError: Command '['ffmpeg', '-i', 'a.mp3']' returned non-zero exit status 1.",
        "$ nvcc --version\nbash: nvcc: command not found",
        "/bin/sh: 1: nvcc: not found",
    ],
)
def test_another_failing_command_is_not_a_missing_program(text):
    assert codes(pasted(text)) == ["unexplained"]


@pytest.mark.parametrize("path", ["data/cc", "/runs/simclr-cl", "/datasets/cc-12", "/data/sox"])
def test_a_file_that_is_named_like_a_program_is_one_only_if_it_was_to_be_run(path):
    error = f"FileNotFoundError: [Errno 2] No such file or directory: '{path}'"
    assert codes(pasted(traceback(error, "torch"))) == ["unexplained"]
    running = f'  File "/usr/lib/python3.11/subprocess.py", line 1, in _execute_child\n{error}'
    assert codes(pasted(traceback(running, "torch"))) in (["toolchain-unfit"], ["not-installed"])


@pytest.mark.parametrize(
    "line",
    [
        "job.sh: line 7: torchrun: command not found",
        "/bin/sh: 1: torchrun: not found",
        "nohup: failed to run command 'torchrun': No such file or directory",
        "The term 'torchrun' is not recognized as the name of a cmdlet",
    ],
)
def test_the_words_of_each_shell(line):
    summary = "the command torchrun is not installed, or not on PATH"
    (finding,) = alarms(pasted(line))
    assert finding == Finding("not-installed", summary, ["torch"], Containing("pip show torch", "activate"))
    assert "pip install" not in finding.fix


@pytest.mark.parametrize("command", ["mytool", "my-torchrun", "./torchrun"])
def test_any_other_command_may_be_the_users_own(command):
    assert "not-installed" not in codes(pasted(f"job.sh: line 7: {command}: command not found"))


@pytest.mark.parametrize(("script", "fact"), [("torchrun", "although torch"), ("yolo", "ultralytics, which is not")])
def test_the_files_tell_whether_the_package_is_there(script, fact):
    (finding,) = alarms(raising(machine(torch()), f"bash: {script}: command not found"))
    assert finding.summary == Containing(fact)
    assert "pip show" not in finding.fix
